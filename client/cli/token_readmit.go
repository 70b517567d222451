package cli

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func readmitBoards() *cli.Command {
	return withKubectlFlags(&cli.Command{
		Name:      "readmit",
		Usage:     "let boards back in that the server has forgotten, as after a restore; a removed board stays out",
		ArgsUsage: "NAME...",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "readmit every board that can prove that it had joined", DisableDefaultText: true},
			&cli.StringFlag{Name: "id", Usage: "readmit as NAME the board with this `ID` from the server's log, which has no such proof"},
			&cli.StringSliceFlag{Name: "advertise", Usage: "with --id, the `NAME` of a service that the board may advertise"},
			&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: "with --id, the `NAMESPACE` where it advertises"},
			&cli.StringFlag{Name: "lifetime", Usage: "for how much `TIME` boards can come back (default: 24h)"},
		},
	}, runReadmitBoards)
}

func runReadmitBoards(ctx context.Context, in *invocation) error {
	tokens, err := readmissionsFromFlags(in)
	if err != nil {
		return err
	}
	for _, token := range tokens {
		// One from an earlier restore may have expired, and would be in the way.
		if err := deleteToken(ctx, in.client, token); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if _, err := postToken(ctx, in.client, token); err != nil {
			return err
		}
		who := "Every board that had joined"
		if name, isOne := strings.CutPrefix(token.Name, "readmit."); isOne {
			who = "The board " + name
		}
		if err := in.print(fmt.Sprintf("%s may come back, until the token %s expires or is revoked.", who, token.Name)); err != nil {
			return err
		}
	}
	return nil
}

func readmissionsFromFlags(in *invocation) (tokens []namedToken, err error) {
	if err := in.refuseEmpty("id", "advertise", "namespace", "lifetime"); err != nil {
		return nil, err
	}
	id := strings.ToLower(strings.TrimSpace(in.flag("id")))
	switch {
	case in.isOn("all") == (len(in.args) > 0):
		return nil, errors.New("give either the names of the boards, or --all")
	case id == "" && in.flag("advertise")+in.flag("namespace") != "":
		return nil, errors.New("--advertise and --namespace need --id; any other board gets back what it had")
	case id != "" && len(in.args) != 1:
		return nil, errors.New("--id is one board's, so it needs one name")
	case id != "" && !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(id):
		return nil, errors.New("--id takes the 32 hex digits that the logs of the server and the agent give")
	}
	spec, err := joinSpecFromFlags(in)
	if err != nil {
		return nil, err
	}
	if lifetime := in.flag("lifetime"); lifetime != "" {
		if spec.LifetimeSeconds, err = parseLifetime(lifetime); err != nil {
			return nil, err
		}
	}
	if in.isOn("all") {
		return []namedToken{readmission("readmit-all", "all", spec)}, nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(in.args))) {
		subject := "name " + name
		if id != "" {
			subject = "id " + id
		}
		if !isName("readmit." + name) {
			return nil, fmt.Errorf("%q is not the name of a board", name)
		}
		// Listing the name lets the board take over the objects that refer to it.
		spec.Join = &tokenJoin{Advertise: spec.Join.Advertise, Namespace: spec.Join.Namespace, Nodes: []string{name}}
		tokens = append(tokens, readmission("readmit."+name, subject, spec))
	}
	return tokens, nil
}

// readmission is a join token without a secret. The server finds it by a hash of whom it is for.
// That is no SHA-256, so nobody can find a secret that goes with it.
func readmission(name, subject string, spec tokenSpec) (token namedToken) {
	hash := sha512.Sum512_256([]byte("coracle readmit " + subject))
	token.APIVersion, token.Kind, token.Name, token.Spec = ownVersion, "Token", name, spec
	token.Spec.SHA256 = hex.EncodeToString(hash[:])
	return token
}
