package join

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/fleet"
	"github.com/coracle/coracle/server/internal/ledger"
)

// Join gives a board a Node, and then a Token that is bound to it. It returns the status code and the body of the reply.
func (s *Service) Join(ctx context.Context, caller authn.Caller, body []byte) (code int, reply []byte, err error) {
	allowed := caller.User.Join()
	if allowed == nil {
		return 0, nil, fleet.Forbidden("joining takes a token from `coracle token create --join`")
	}
	if err := s.checkStorage(); err != nil {
		return 0, nil, err
	}
	j, err := parseJoin(body, allowed)
	if err != nil {
		return 0, nil, err
	}
	j.invitation = invitation{
		token: caller.User.TokenName(), nodes: allowed.Nodes,
		renewalHint: "give it a token from `coracle token create --join --node " + j.Name + "`",
	}
	s.attemptedJoins.Add(j.SHA256, nil)
	used, err := s.authenticator.TokenHash(ctx, caller.User)
	if err != nil {
		return 0, nil, err
	}
	ctx = context.WithoutCancel(ctx) // an agent that hangs up must not leave half a join
	if code, err = s.join(ctx, j, allowed); err != nil {
		return 0, nil, err
	}
	terms := resources.TokenJoin{Advertise: allowed.Advertise, Namespace: allowed.Namespace}
	signed, err := s.issueReceipt(ctx, j.SHA256, receipt{ledger.Board{Name: j.Name, JoinToken: used}, terms})
	if err != nil {
		return 0, nil, err
	}
	reply, err = json.Marshal(map[string]string{"name": j.Name, "namespace": allowed.Namespace, "receipt": signed})
	return code, reply, err
}

func (s *Service) join(ctx context.Context, j *joinRequest, allowed *resources.TokenJoin) (code int, err error) {
	if err := j.checkNameIsAllowed(); err != nil {
		return 0, err
	}
	if isJoined, err := s.checkTokens(ctx, j); err != nil || isJoined {
		return http.StatusOK, err
	}
	node, err := s.createNode(ctx, j)
	if err == nil {
		err = s.createToken(ctx, j, node, allowed)
	}
	if err == nil {
		return http.StatusCreated, nil
	}
	// The same request may have come twice, and the other got there first.
	isJoined, checkErr := s.checkTokens(ctx, j)
	if isJoined {
		return http.StatusOK, nil
	}
	isFinal := fleet.IsPermanent(err) || errors.Is(err, authn.ErrInvalidCredential) // as for a hash that is another token's
	if node != nil && checkErr == nil && isFinal {
		err = errors.Join(err, deleteExactly(ctx, s.nodes, node))
	}
	return 0, err
}

// checkTokens refuses a name that somebody else has a token for. It deletes those whose Node has gone, as the garbage collector would.
func (s *Service) checkTokens(ctx context.Context, j *joinRequest) (isJoined bool, err error) {
	var tokens []*resources.Token
	user, _ := access.NodeSubject(j.Name)
	err = each(ctx, s.tokens, "spec.user="+user, func(token *resources.Token) { tokens = append(tokens, token) })
	if err != nil || len(tokens) == 0 {
		return false, err
	}
	// The Node is read last, since it is created first.
	node, err := s.nodes.Get(ctx, resources.Key{Name: j.Name})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	var refusal error
	for _, token := range tokens {
		switch agent := token.Spec.Agent; {
		case agent != nil && (node == nil || node.UID != agent.NodeUID):
			if err := deleteExactly(ctx, s.tokens, token); err != nil {
				return false, err
			}
		case token.Status.Expired || token.DeletionTimestamp != nil:
		case agent == nil:
			refusal = j.errNameTaken("there is a token for it; revoke that, or pick another name")
		case token.Spec.SHA256 == j.SHA256 && node.DeletionTimestamp == nil:
			return true, nil
		default:
			refusal = j.errNameTaken("a board has joined under it; delete its Node, or pick another name")
		}
	}
	return false, refusal
}

// createNode returns the Node that this join has created, now or at an earlier try.
func (s *Service) createNode(ctx context.Context, j *joinRequest) (*corev1.Node, error) {
	key := resources.Key{Name: j.Name}
	node, err := s.nodes.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		if err := s.checkUnusedName(ctx, j); err != nil {
			return nil, err
		}
		_, err = s.nodes.Create(ctx, fleet.NewNode(j.Name, j.id(), j.Labels, s.runtime.Now()))
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
		node, err = s.nodes.Get(ctx, key)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, apierrors.NewTooManyRequests("the Node has just been deleted; try again", 1)
	case err != nil:
		return nil, err
	case !fleet.IsFromJoin(node, j.id()) || node.DeletionTimestamp != nil:
		return nil, j.errNameTaken("there is such a Node; delete it, or pick another name")
	}
	return node, nil
}

func (s *Service) createToken(ctx context.Context, j *joinRequest, node *corev1.Node, allowed *resources.TokenJoin) error {
	if err := s.markNameUsed(ctx, j, node.UID); err != nil {
		return err
	}
	_, err := s.tokens.Create(ctx, j.tokenFor(node, allowed))
	return err
}

// uidDigits is how many characters of its Node's UID end the name of a board's Token.
const uidDigits = 8

// tokenPrefix returns the part of that name before the UID.
func tokenPrefix(board string) string {
	return "agent-" + strings.TrimRight(fmt.Sprintf("%.200s", board), ".-") + "-"
}

// tokenFor gives the board all the names that the join token allows, so that it can advertise more of them later.
func (j *joinRequest) tokenFor(node *corev1.Node, allowed *resources.TokenJoin) *resources.Token {
	user, groups := access.NodeSubject(j.Name)
	return &resources.Token{
		ObjectMeta: metav1.ObjectMeta{
			Name:            fmt.Sprintf("%s%.*s", tokenPrefix(j.Name), uidDigits, node.UID),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: j.Name, UID: node.UID}},
		},
		Spec: resources.TokenSpec{
			SHA256: j.SHA256, User: user, Groups: groups,
			Agent: &resources.TokenAgent{NodeUID: node.UID, Advertise: slices.Clone(allowed.Advertise), Namespace: allowed.Namespace},
		},
	}
}
