package access

import (
	"context"
	"strings"

	"golang.org/x/time/rate"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

// The paths that a join token and an agent's token open.
const (
	JoinPath  = "/coracle/join"
	AgentPath = "/coracle/agent"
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

// readFleetToken completes a join token or an agent's token, and leaves any other as it is.
func (c *Service) readFleetToken(t *namedToken, spec *resources.TokenSpec) {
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
