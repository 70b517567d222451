package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

// The paths that a join token and an agent's token open.
const (
	JoinPath  = "/coracle/join"
	AgentPath = "/coracle/agent"
)

// MarkPrefix starts the labels and annotations that the server keeps on a Node, and no node may change.
const MarkPrefix = "coracle.internal/"

// What an agent's token writes through the API is paid for in units, of which it saves up a few.
const (
	writeUnitBytes   = 8 << 10
	writeUnitEvery   = 5 * time.Second
	mostUnitsSavedUp = 30
)

// Join returns what the user's token lets a board have, or nil if it is no join token.
func (u *User) Join() *resources.TokenJoin { return u.join }

// TokenName returns the name of the user's Token, or "".
func (u *User) TokenName() string { return u.token }

// Agent returns the user's Node and what binds the token to it, or nil if it is no agent's token.
func (u *User) Agent() (node string, binding *resources.TokenAgent) { return u.node, u.agent }

// NodeSubject returns who the node of a name is.
func NodeSubject(name string) (user string, groups []string) {
	return nodePrefix + name, []string{nodesGroup}
}

// NodeOf returns the name of the node that a token is for, or "".
func NodeOf(token *resources.Token) string {
	if name, isNode := strings.CutPrefix(token.Spec.User, nodePrefix); isNode {
		return name
	}
	return ""
}

// MayLabel reports whether a node may put a label on itself.
func MayLabel(key string) bool { return !isReservedLabel(key) }

// HostnameLabel returns the one value that a board may give its label kubernetes.io/hostname.
// Pods and volumes pick a node by that label, so another value would draw those of another name.
func HostnameLabel(node string) string {
	return strings.TrimRight(node[:min(len(node), validation.LabelValueMaxLength)], ".-")
}

// readFleetToken completes a join token or an agent's token, and leaves any other as it is.
func (c *Control) readFleetToken(t *namedToken, spec *resources.TokenSpec) {
	user, exists := t.user, t.stands
	if user.join = spec.Join; spec.Join != nil {
		user.Groups = nil // so that nobody who reviews the token takes it for a member of system:authenticated
	}
	if user.agent = spec.Agent; spec.Agent == nil {
		return
	}
	user.writes = rate.NewLimiter(rate.Every(writeUnitEvery), mostUnitsSavedUp)
	t.stands = func(ctx context.Context) (bool, error) {
		if isSame, err := isLive(ctx, c.nodes, cache.Key{Name: user.node}, user.agent.NodeUID); !isSame {
			return false, err
		}
		return exists(ctx)
	}
}

func (a *Attributes) isCall(verb, path string) bool {
	return a.IsPath && a.Verb == verb && a.Path == path
}

// rightsGivenToBoards returns what it takes to make a token, beyond the right to be its bearer.
func rightsGivenToBoards(spec *resources.TokenSpec) (rights []Attributes) {
	advertises := func(namespace string, names []string) {
		for _, name := range names {
			for _, verb := range []string{"create", "update"} {
				rights = append(rights, Attributes{Verb: verb, Resource: "endpoints", Namespace: namespace, Name: name})
			}
		}
	}
	if join := spec.Join; join != nil { // the bearer picks the name, and a role cannot name all the nodes but by naming all users
		rights = []Attributes{
			{Verb: "impersonate", Resource: "users"}, {Verb: "impersonate", Resource: "groups", Name: nodesGroup}, {Verb: "create", Resource: "nodes"},
		}
		advertises(join.Namespace, join.Advertise)
	}
	if agent := spec.Agent; agent != nil {
		advertises(agent.Namespace, agent.Advertise)
	}
	return rights
}

// confineAgent holds whatever roles the agent has, because its revocation and the life of the card rest on it.
func (w *warden) confineAgent(obj, old resources.Object) error {
	if node, isNode := obj.(*corev1.Node); isNode && node.Name == w.user.node {
		var err error
		if old == nil || old.GetUID() != w.user.agent.NodeUID { // a request that began before the Node was deleted
			err = errors.New("has been deleted")
		} else if !slices.Equal(node.Finalizers, old.GetFinalizers()) {
			err = errors.New("may not change its finalizers")
		} else if host := node.Labels[corev1.LabelHostname]; host != old.GetLabels()[corev1.LabelHostname] && host != HostnameLabel(node.Name) {
			err = errors.New("may set the label " + corev1.LabelHostname + " only to its own name")
		}
		if err != nil {
			return apierrors.NewForbidden(w.request.groupResource(), node.Name, fmt.Errorf("node %q %w", node.Name, err))
		}
	}
	units := 1
	if sized, hasSize := obj.(interface{ Size() int }); hasSize {
		units += sized.Size() / writeUnitBytes
	}
	if units > mostUnitsSavedUp {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("an agent may write objects of less than %d bytes", mostUnitsSavedUp*writeUnitBytes))
	}
	if !w.user.writes.AllowN(time.Now(), units) {
		return apierrors.NewTooManyRequests("this agent writes too often", units*int(writeUnitEvery/time.Second))
	}
	return nil
}

func changesMarks(annotations, old map[string]string) bool {
	differs := func(a, b map[string]string) bool {
		for key, value := range a {
			if other, has := b[key]; strings.HasPrefix(key, MarkPrefix) && (!has || other != value) {
				return true
			}
		}
		return false
	}
	return differs(annotations, old) || differs(old, annotations)
}
