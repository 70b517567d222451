package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

const rollbackTimeout = 15 * time.Second

func createToken() *cli.Command {
	return withKubectlFlags(&cli.Command{
		Name:      "create",
		Usage:     "make a token and print it, which happens only this once",
		ArgsUsage: "[NAME]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Usage: "the `USER` that the bearer is (required, except with --join)"},
			&cli.StringSliceFlag{Name: "group", Usage: "a `GROUP` that the bearer is in, or several with commas"},
			&cli.StringFlag{Name: "role", Usage: "the `ROLE` that the token has: a name, Role/NAME or ClusterRole/NAME"},
			&cli.StringFlag{
				Name: "namespace", Aliases: []string{"n"},
				Usage: "the `NAMESPACE` where the role holds (default: all), or where boards advertise",
			},
			&cli.BoolFlag{Name: "join", Usage: "make a token with which boards join, for their agents", DisableDefaultText: true},
			&cli.StringSliceFlag{Name: "advertise", Usage: "with --join, the `NAME` of a service that those boards may advertise"},
			&cli.StringSliceFlag{
				Name: "node", Usage: "with --join, a `NAME` that one board may take, with the Pods and bindings that refer to it",
			},
			&cli.StringFlag{
				Name: "lifetime", Aliases: []string{"ttl", "duration"},
				Usage: "expire after this much `TIME`, such as 24h or 30d (default: never, or 24h with --join)",
			},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "print `WHAT`: token or kubeconfig (default: token)"},
		},
	}, runCreateToken)
}

func runCreateToken(ctx context.Context, in *invocation) error {
	token, err := tokenFromFlags(in)
	if err != nil {
		return err
	}
	prefix := secret.Prefix
	if token.Spec.Join != nil {
		if prefix, err = joinPrefix(ctx, in.client); err != nil {
			return err
		}
	}
	text := secret.New(prefix)
	token.Spec.SHA256 = secret.Hash(text)
	result := []byte(text + "\n")
	switch in.flag("output") {
	case "", "token":
	case "kubeconfig":
		if result, err = in.client.KubeconfigFor(token.Spec.User, text, in.flag("namespace")); err != nil {
			return err
		}
	default:
		return errors.New("--output must be token or kubeconfig")
	}
	if role := in.flag("role"); role != "" {
		if token.Spec.Role, err = findRole(ctx, in.client, role, in.flag("namespace")); err != nil {
			return err
		}
	}

	// A pipe with no reader must fail the write, not end the process while the token is still valid.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	stored, err := postToken(ctx, in.client, token)
	if err != nil {
		if !transport.IsPermanent(err) { // only the reply may have been lost
			_ = rollBackToken(ctx, in.client, token) // if it remains, nobody has its secret
		}
		return err
	}
	if _, err := in.out.Write(result); err != nil {
		if failure := rollBackToken(ctx, in.client, stored); failure != nil {
			return fmt.Errorf("the token %s could not be printed (%w), and is still to be revoked: %w", token.Name, err, failure)
		}
		return fmt.Errorf("the token could not be printed, so it has been revoked: %w", err)
	}
	bearer := token.Spec.User
	if token.Spec.Join != nil {
		bearer = "boards to join with"
	}
	in.printNote("Created the token %s for %s. It cannot be shown again.", token.Name, bearer)
	return nil
}

// rollBackToken deletes a token that this command has made, or may have made, even after an interrupt.
func rollBackToken(ctx context.Context, client *transport.Client, token namedToken) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	if token.UID == "" {
		stored, err := transport.Call[namedToken](ctx, client, transport.Request{Path: tokensPath + "/" + token.Name}, nil)
		if err != nil || stored.Spec.SHA256 != token.Spec.SHA256 {
			return err
		}
		token = stored
	}
	if err := deleteToken(ctx, client, token); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func tokenFromFlags(in *invocation) (token namedToken, err error) {
	if err := in.refuseEmpty("user", "group", "role", "namespace", "lifetime", "advertise", "node"); err != nil {
		return token, err
	}
	token.APIVersion, token.Kind = ownVersion, "Token"
	describe := userSpecFromFlags
	if in.isOn("join") {
		describe = joinSpecFromFlags
	}
	token.Spec, err = describe(in)
	switch {
	case err != nil:
		return token, err
	case len(in.args) > 1:
		return token, errors.New("create takes at most one name")
	case len(in.args) == 0:
		token.Name = generateName(token.Spec.User)
	case !isName(in.args[0]):
		return token, fmt.Errorf("%q cannot name a token: use lower-case letters, digits, dots and hyphens", in.args[0])
	default:
		token.Name = in.args[0]
	}
	if lifetime := in.flag("lifetime"); lifetime != "" {
		token.Spec.LifetimeSeconds, err = parseLifetime(lifetime)
	}
	return token, err
}

func userSpecFromFlags(in *invocation) (tokenSpec, error) {
	spec := tokenSpec{User: in.flag("user"), Groups: groupsIn(in.values["group"])}
	switch {
	case in.flag("advertise") != "":
		return spec, errors.New("--advertise is for boards, so it needs --join")
	case in.flag("node") != "":
		return spec, errors.New("--node names a board that is to join, so it needs --join")
	case strings.Contains(in.flag("group"), ";"):
		return spec, errors.New("--group has a semicolon; repeat the flag for each group")
	case spec.User == "":
		return spec, errors.New("say with --user whom the token is for, or with --join that it is for boards")
	case in.flag("namespace") != "" && in.flag("role") == "":
		return spec, errors.New("--namespace says where a role holds, so it needs --role")
	case strings.HasPrefix(spec.User, "system:node:") && !slices.Contains(spec.Groups, "system:nodes"):
		spec.Groups = append(spec.Groups, "system:nodes")
	}
	return spec, nil
}

// groupsIn splits each value at its commas, unless it is a distinguished name such as cn=ops,ou=groups.
func groupsIn(values []string) (groups []string) {
	for _, value := range values {
		if strings.Contains(value, "=") {
			groups = append(groups, value)
		} else {
			groups = append(groups, splitList([]string{value})...)
		}
	}
	return groups
}

// generateName makes a new object's name from any text.
func generateName(text string) string {
	const maxStemLength, randomLetters = 40, 6
	stem := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(text), "-")
	stem = strings.Trim(stem[:min(len(stem), maxStemLength)], "-")
	return strings.TrimPrefix(stem+"-"+strings.ToLower(rand.Text()[:randomLetters]), "-")
}

// parseLifetime takes Go's durations with days in front, and rounds up to seconds: zero would mean for ever.
func parseLifetime(text string) (int64, error) {
	bad := fmt.Errorf("the lifetime %q is no time above zero, such as 90m, 24h or 30d; leave it out for no limit", text)
	parts := regexp.MustCompile(`^(?:(\d{1,9}(?:\.\d+)?)d)?(\d.*)?$`).FindStringSubmatch(text)
	if parts == nil {
		return 0, bad
	}
	days, _ := strconv.ParseFloat(parts[1], 64) // absent, it is zero
	seconds := days * 24 * 60 * 60
	if parts[2] != "" {
		rest, err := time.ParseDuration(parts[2])
		if err != nil {
			return 0, bad
		}
		seconds += rest.Seconds()
	}
	if seconds <= 0 {
		return 0, bad
	}
	return int64(math.Ceil(seconds)), nil
}
