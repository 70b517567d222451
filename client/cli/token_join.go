package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

const (
	joinUser            = "coracle:join"
	defaultJoinLifetime = 24 * time.Hour
)

// tokenJoin is what the boards that join with a token may do.
type tokenJoin struct {
	Advertise []string `json:"advertise,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Nodes     []string `json:"nodes,omitempty"`
}

func joinSpecFromFlags(in *invocation) (tokenSpec, error) {
	join := &tokenJoin{Advertise: splitList(in.values["advertise"]), Namespace: in.flag("namespace")}
	slices.Sort(join.Advertise)
	join.Advertise = slices.Compact(join.Advertise)
	join.Nodes = slices.Compact(slices.Sorted(slices.Values(splitList(in.values["node"]))))
	spec := tokenSpec{User: joinUser, Join: join, LifetimeSeconds: int64(defaultJoinLifetime.Seconds())}
	switch {
	case in.flag("user")+in.flag("group")+in.flag("role") != "":
		return spec, errors.New("a join token is good only for joining, so it takes no --user, --group or --role")
	case in.flag("output") == "kubeconfig":
		return spec, errors.New("a join token is of no use in a kubeconfig")
	case len(join.Nodes) == 0 && len(in.values["node"]) > 0:
		return spec, errors.New("--node needs a name; leave it out for a token that is good for any new name")
	case strings.Contains(in.flag("advertise"), "="):
		return spec, errors.New("--advertise takes only a service's name here; each agent says on which port it is")
	}
	return spec, nil
}

// splitList splits each value at its commas.
func splitList(values []string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func joinPrefix(ctx context.Context, client *transport.Client) (string, error) {
	authority, err := client.Authority(ctx)
	if err != nil {
		return "", fmt.Errorf("finding the CA to pin, which takes a kubeconfig with the server's ca.crt, such as admin.kubeconfig: %w", err)
	}
	return secret.JoinPrefix(authority), nil
}
