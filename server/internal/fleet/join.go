package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/ledger"
)

// joiningPrefix starts the mark of a Node whose agent has yet to report. The rest says which join made it.
const joiningPrefix = "joining-"

type joinRequest struct {
	Name string `json:"name"`
	// SHA256 is that of a token which the agent has made and saved.
	SHA256    string            `json:"sha256"`
	Labels    map[string]string `json:"labels"`
	Advertise []string          `json:"advertise"`

	invitation invitation
}

// Join gives a board a Node, and then a Token that is bound to it. Creating the Node is what takes the name.
// Its mark lets the same request, and no other, carry on after a power cut between the two.
func (f *Fleet) Join(ctx context.Context, caller authn.Caller, body []byte) (code int, reply []byte, err error) {
	allowed := caller.User.Join()
	if allowed == nil {
		return 0, nil, forbidden("joining takes a token from `coracle token create --join`")
	}
	if err := f.checkStorage(); err != nil {
		return 0, nil, err
	}
	j, err := parseJoin(body, allowed)
	if err != nil {
		return 0, nil, err
	}
	j.invitation = invitation{
		token: caller.User.TokenName(), nodes: allowed.Nodes,
		howToRenew: "give it a token from `coracle token create --join --node " + j.Name + "`",
	}
	f.joinsTried.Add(j.SHA256, nil)
	used, err := f.Access.TokenHash(ctx, caller.User)
	if err != nil {
		return 0, nil, err
	}
	ctx = context.WithoutCancel(ctx) // an agent that hangs up must not leave half a join
	if code, err = f.join(ctx, j, allowed); err != nil {
		return 0, nil, err
	}
	terms := resources.TokenJoin{Advertise: allowed.Advertise, Namespace: allowed.Namespace}
	signed, err := f.issueReceipt(ctx, j.SHA256, receipt{ledger.Board{Name: j.Name, JoinToken: used}, terms})
	if err == nil {
		reply, err = json.Marshal(map[string]string{"name": j.Name, "namespace": allowed.Namespace, "receipt": signed})
	}
	return code, reply, err
}

func forbidden(format string, args ...any) error {
	return apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf(format, args...))
}

func (f *Fleet) checkStorage() error {
	for _, storedAs := range []string{storedNodes, storedTokens} {
		if !f.Catalog.Serves(f.Catalog.Stored(storedAs)) || f.Store.For(storedAs) != f.Store {
			return forbidden("boards cannot join while %s are switched off or kept in memory alone", storedAs)
		}
	}
	return nil
}

func parseJoin(body []byte, allowed *resources.TokenJoin) (*joinRequest, error) {
	var j joinRequest
	if len(body) > maxMessageBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a join may have at most %d bytes", maxMessageBytes))
	} else if err := json.Unmarshal(body, &j); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the join cannot be read: %.200s", err))
	}
	var errs field.ErrorList
	for _, fault := range validation.IsDNS1123Subdomain(j.Name) {
		errs = append(errs, field.Invalid(field.NewPath("name"), fmt.Sprintf("%.253s", j.Name), fault))
	}
	if hash, err := hex.DecodeString(j.SHA256); err != nil || len(hash) != sha256.Size || j.SHA256 != strings.ToLower(j.SHA256) {
		errs = append(errs, field.Invalid(field.NewPath("sha256"), field.OmitValueType{}, "must be 64 lower-case hex digits"))
	}
	if path := field.NewPath("labels"); len(j.Labels) > mostOfAKind {
		errs = append(errs, field.TooMany(path, len(j.Labels), mostOfAKind))
	} else {
		errs = append(errs, metavalidation.ValidateLabels(j.Labels, path)...)
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Node"}, fmt.Sprintf("%.253s", j.Name), errs)
	}
	for _, key := range slices.Sorted(maps.Keys(j.Labels)) {
		if !access.MayLabel(key) {
			return nil, forbidden("a node may not set the label %q", key)
		}
	}
	if host, isGiven := j.Labels[corev1.LabelHostname]; isGiven && host != access.HostnameLabel(j.Name) {
		return nil, forbidden("a board may set the label %s only to its own name", corev1.LabelHostname)
	}
	for _, name := range j.Advertise {
		if !slices.Contains(allowed.Advertise, name) {
			return nil, forbidden("the join token does not allow advertising %.63q; it allows %q", name, allowed.Advertise)
		}
	}
	return &j, nil
}

func (j *joinRequest) mark() string {
	hash := sha256.Sum256([]byte(j.SHA256))
	return joiningPrefix + hex.EncodeToString(hash[:20])
}

func (j *joinRequest) taken(why string) error {
	return apierrors.NewConflict(corev1.Resource(storedNodes), j.Name, errors.New("the name is taken: "+why))
}

func (f *Fleet) join(ctx context.Context, j *joinRequest, allowed *resources.TokenJoin) (code int, err error) {
	if err := j.checkIsInvited(); err != nil {
		return 0, err
	}
	if isJoined, err := f.checkTokens(ctx, j); err != nil || isJoined {
		return http.StatusOK, err
	}
	node, err := f.claimName(ctx, j)
	if err == nil {
		err = f.useUpName(ctx, j, node.GetUID())
	}
	if err == nil {
		_, err = f.Registry.Create(ctx, f.request(storedTokens, "", ""), j.tokenFor(node, allowed))
	}
	if err == nil {
		return http.StatusCreated, nil
	}
	// The same request may have come twice, and the other got there first.
	isJoined, checkErr := f.checkTokens(ctx, j)
	if isJoined {
		return http.StatusOK, nil
	}
	if node != nil && checkErr == nil && (isRefusal(err) || errors.Is(err, authn.ErrInvalidCredential)) { // as for a hash that is another token's
		err = errors.Join(err, f.remove(ctx, storedNodes, node))
	}
	return 0, err
}

// checkTokens refuses a name that somebody else has a token for. It removes those whose Node has gone, as a collector would.
func (f *Fleet) checkTokens(ctx context.Context, j *joinRequest) (isJoined bool, err error) {
	var tokens []*resources.Token
	user, _ := access.NodeSubject(j.Name)
	err = f.each(ctx, storedTokens, "", "spec.user="+user, func(obj resources.Object) { tokens = append(tokens, obj.(*resources.Token)) })
	if err != nil || len(tokens) == 0 {
		return false, err
	}
	// The Node is read last, since it is made first.
	node, err := f.Registry.Read(ctx, f.request(storedNodes, "", j.Name))
	if err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	var refusal error
	for _, token := range tokens {
		switch agent := token.Spec.Agent; {
		case agent != nil && (node == nil || node.GetUID() != agent.NodeUID):
			if err := f.remove(ctx, storedTokens, token); err != nil {
				return false, err
			}
		case token.Status.Expired || token.DeletionTimestamp != nil:
		case agent == nil:
			refusal = j.taken("there is a token for it; revoke that, or pick another name")
		case token.Spec.SHA256 == j.SHA256 && node.GetDeletionTimestamp() == nil:
			return true, nil
		default:
			refusal = j.taken("a board has joined under it; delete its Node, or pick another name")
		}
	}
	return false, refusal
}

func (f *Fleet) remove(ctx context.Context, storedAs string, obj resources.Object) error {
	_, err := f.Registry.Delete(ctx, f.request(storedAs, "", obj.GetName()), metav1.NewPreconditionDeleteOptions(string(obj.GetUID())))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// claimName returns the Node that this join has made, now or at an earlier try.
func (f *Fleet) claimName(ctx context.Context, j *joinRequest) (resources.Object, error) {
	request := f.request(storedNodes, "", j.Name)
	node, err := f.Registry.Read(ctx, request)
	if apierrors.IsNotFound(err) {
		if err := f.checkFreeName(ctx, j); err != nil {
			return nil, err
		}
		fresh := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: j.Name, Labels: map[string]string{nodeMark: j.mark()}}}
		setOwnLabels(fresh, j.Labels)
		f.setReady(fresh, awaited)
		if _, err := f.Registry.Create(ctx, request, fresh); err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
		node, err = f.Registry.Read(ctx, request)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, apierrors.NewTooManyRequests("the Node has just been deleted; try again", 1)
	case err != nil:
		return nil, err
	case node.GetLabels()[nodeMark] != j.mark() || node.GetDeletionTimestamp() != nil:
		return nil, j.taken("there is such a Node; delete it, or pick another name")
	}
	return node, nil
}

// uidDigits of its Node's UID end the name of a board's Token.
const uidDigits = 8

// tokenPrefix is the rest of that name.
func tokenPrefix(board string) string {
	return "agent-" + strings.TrimRight(fmt.Sprintf("%.200s", board), ".-") + "-"
}

// tokenFor gives the board all the names that the join token allows, so that it can advertise more of them later.
func (j *joinRequest) tokenFor(node resources.Object, allowed *resources.TokenJoin) *resources.Token {
	user, groups := access.NodeSubject(j.Name)
	return &resources.Token{
		ObjectMeta: metav1.ObjectMeta{
			Name:            fmt.Sprintf("%s%.*s", tokenPrefix(j.Name), uidDigits, node.GetUID()),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: j.Name, UID: node.GetUID()}},
		},
		Spec: resources.TokenSpec{
			SHA256: j.SHA256, User: user, Groups: groups,
			Agent: &resources.TokenAgent{NodeUID: node.GetUID(), Advertise: slices.Clone(allowed.Advertise), Namespace: allowed.Namespace},
		},
	}
}
