package coraclev1

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

const (
	joinUser      = "coracle:join"
	maxAdvertised = 64
	maxJoinNodes  = 1000
)

func defaultToken(token *Token) {
	if join := token.Spec.Join; join != nil {
		join.Namespace = cmp.Or(join.Namespace, metav1.NamespaceDefault)
	}
	if agent := token.Spec.Agent; agent != nil {
		agent.Namespace = cmp.Or(agent.Namespace, metav1.NamespaceDefault)
	}
}

func checkJoin(errs *check.Errors, path *field.Path, spec *TokenSpec) {
	if spec.User != joinUser {
		errs.Invalid(path.Child("user"), spec.User, "must be "+joinUser+" in a join token")
	}
	if spec.LifetimeSeconds == 0 {
		errs.Required(path.Child("lifetimeSeconds"), "a join token must expire")
	}
	if len(spec.Groups) > 0 || spec.Role != nil || spec.Agent != nil {
		errs.Add(field.Forbidden(path.Child("join"), "a join token can only join, so it has no groups, role or agent"))
	}
	checkAdvertised(errs, path.Child("join"), spec.Join.Namespace, spec.Join.Advertise)
	path = path.Child("join", "nodes")
	if len(spec.Join.Nodes) > maxJoinNodes {
		errs.Add(field.TooMany(path, len(spec.Join.Nodes), maxJoinNodes))
		return
	}
	for i, name := range spec.Join.Nodes {
		errs.DNSSubdomain(path.Index(i), name)
	}
}

func checkAgent(errs *check.Errors, path *field.Path, spec *TokenSpec) {
	name, isNode := strings.CutPrefix(spec.User, "system:node:")
	if !isNode || name == "" || !slices.Contains(spec.Groups, "system:nodes") {
		errs.Invalid(path.Child("user"), spec.User, "must be system:node:NAME, in the group system:nodes, in an agent's token")
	}
	errs.NotEmpty(path.Child("agent", "nodeUID"), string(spec.Agent.NodeUID))
	checkAdvertised(errs, path.Child("agent"), spec.Agent.Namespace, spec.Agent.Advertise)
}

func checkAdvertised(errs *check.Errors, path *field.Path, namespace string, names []string) {
	errs.DNSLabel(path.Child("namespace"), namespace)
	path = path.Child("advertise")
	if len(names) > maxAdvertised {
		errs.Add(field.TooMany(path, len(names), maxAdvertised))
		return
	}
	for i, name := range names {
		errs.DNSLabel(path.Index(i), name)
		if namespace == metav1.NamespaceDefault && name == "kubernetes" {
			errs.Invalid(path.Index(i), name, "is the name of the server itself")
		}
	}
}
