package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/urfave/cli/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/coracle/coracle/client/internal/listwatch"
	"github.com/coracle/coracle/client/internal/transport"
)

const (
	ownVersion = "coracle.internal/v1"
	tokensPath = "/apis/" + ownVersion + "/tokens"
)

// namedToken is what the server keeps of a token.
type namedToken struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`

	Spec tokenSpec `json:"spec"`
}

type tokenSpec struct {
	SHA256          string     `json:"sha256"`
	User            string     `json:"user"`
	Groups          []string   `json:"groups,omitempty"`
	Role            *tokenRole `json:"role,omitempty"`
	Join            *tokenJoin `json:"join,omitempty"`
	LifetimeSeconds int64      `json:"lifetimeSeconds,omitempty"`
}

// Token returns the `coracle token` command.
func Token() *cli.Command {
	return withSubcommands(&cli.Command{
		Name:        "token",
		Usage:       "create, list and revoke named tokens, and readmit boards",
		Subcommands: []*cli.Command{createToken(), listTokens(), revokeTokens(), readmitBoards()},
	})
}

// selectorFor selects a user's tokens, or with no user all.
func selectorFor(user string) string {
	if user == "" {
		return ""
	}
	return fields.OneTermEqualSelector("spec.user", user).String()
}

func postToken(ctx context.Context, client *transport.Client, token namedToken) (namedToken, error) {
	return transport.Call[namedToken](ctx, client, transport.Request{Method: http.MethodPost, Path: tokensPath}, token)
}

// deleteToken spares a later token of the same name, if it is told the UID.
func deleteToken(ctx context.Context, client *transport.Client, token namedToken) error {
	var options metav1.DeleteOptions
	if token.UID != "" {
		options.Preconditions = &metav1.Preconditions{UID: &token.UID}
	}
	request := transport.Request{Method: http.MethodDelete, Path: tokensPath + "/" + token.Name}
	_, err := transport.Call[struct{}](ctx, client, request, options)
	return err
}

func listTokens() *cli.Command {
	return withKubectlFlags(&cli.Command{
		Name:    "list",
		Aliases: []string{"ls"},
		Usage:   "show the named tokens, without their secrets",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Usage: "only those of `USER`"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "`FORMAT` wide adds their groups"},
		},
	}, func(ctx context.Context, in *invocation) error {
		if len(in.args) > 0 {
			return errors.New("list takes no arguments")
		}
		if format := in.flag("output"); format != "" && format != "wide" {
			return fmt.Errorf("--output can only be wide; for %s use `kubectl get tokens`", format)
		}
		source := listwatch.Source{Client: in.client, Path: tokensPath, FieldSelector: selectorFor(in.flag("user")), AsTable: true}
		table, err := source.List(ctx, "")
		if err != nil {
			return err
		}
		shown := columns{all: table.Columns, isWide: in.flag("output") == "wide"}
		rows := [][]string{shown.header()}
		for _, item := range table.Items {
			var row tableRow
			if err := json.Unmarshal(item.JSON, &row); err != nil {
				return err
			}
			rows = append(rows, shown.cells(row))
		}
		return in.print(new(layout).lines(rows...)...)
	})
}
