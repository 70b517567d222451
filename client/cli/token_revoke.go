package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

func revokeTokens() *cli.Command {
	return withKubectlFlags(&cli.Command{
		Name:      "revoke",
		Usage:     "revoke tokens, which also ends their watches",
		ArgsUsage: "NAME|TOKEN...",
		Flags:     []cli.Flag{&cli.StringFlag{Name: "user", Usage: "revoke every token of `USER` instead"}},
	}, runRevokeTokens)
}

// runRevokeTokens goes on past a failure: a mistyped name must not leave the other tokens working.
func runRevokeTokens(ctx context.Context, in *invocation) error {
	if err := in.refuseEmpty("user"); err != nil {
		return err
	}
	if (in.flag("user") == "") == (len(in.args) == 0) {
		return errors.New("give either the tokens to revoke, or --user")
	}
	tokens, failure := chooseTokens(ctx, in)
	// The caller's own token goes last, or the rest would be refused.
	own := secret.Hash(in.client.Token())
	if i := slices.IndexFunc(tokens, func(t namedToken) bool { return t.Spec.SHA256 == own }); i >= 0 {
		tokens[i], tokens[len(tokens)-1] = tokens[len(tokens)-1], tokens[i]
	}
	var revoked []string
	for _, token := range tokens {
		if err := deleteToken(ctx, in.client, token); err != nil {
			failure = errors.Join(failure, err)
		} else {
			revoked = append(revoked, "Revoked the token "+escapeControls(token.Name)+".")
		}
	}
	if len(revoked) > 0 {
		failure = errors.Join(failure, in.print(revoked...))
	}
	return failure
}

// chooseTokens returns those that it has found, even with an error.
func chooseTokens(ctx context.Context, in *invocation) (chosen []namedToken, failure error) {
	user := in.flag("user")
	list, listErr := transport.Call[struct{ Items []namedToken }](ctx, in.client,
		transport.Request{Path: tokensPath, Query: url.Values{"fieldSelector": {selectorFor(user)}}}, nil)
	if user != "" {
		if listErr == nil && len(list.Items) == 0 {
			listErr = fmt.Errorf("the user %q has no tokens", user)
		}
		return list.Items, listErr
	}
	byNameOrHash, isChosen := map[string]namedToken{}, map[string]bool{}
	for _, token := range list.Items {
		byNameOrHash[token.Name], byNameOrHash["#"+token.Spec.SHA256] = token, token
	}
	for i, arg := range in.args {
		arg = strings.TrimSpace(arg)
		token, isListed := byNameOrHash["#"+secret.Hash(arg)]
		switch {
		case isListed:
		case isName(arg): // the right to delete is enough
			token = byNameOrHash[arg]
			token.Name = arg
		case listErr != nil:
			failure = errors.Join(failure, fmt.Errorf("looking up argument %d: %w", i+1, listErr))
			continue
		default: // it may be a secret of any kind, so it is neither sent nor shown
			failure = errors.Join(failure, fmt.Errorf("argument %d is neither a name nor one of the server's named tokens", i+1))
			continue
		}
		if !isChosen[token.Name] {
			chosen = append(chosen, token)
			isChosen[token.Name] = true
		}
	}
	return chosen, failure
}

func isName(text string) bool { return len(validation.IsDNS1123Subdomain(text)) == 0 }
