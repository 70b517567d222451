package fleet

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

const (
	// reasonUnknownBoard, in a 401, tells an agent that it has not been revoked.
	reasonUnknownBoard metav1.StatusReason = "UnknownBoard"
	// readmissionPrefix and the board's name make the name of a token from `coracle token readmit NAME`.
	readmissionPrefix = "readmit."
	// idDigits of the hash of a board's token are its ID.
	idDigits = 32
	// olderAgentsWait is for how long after a restore an agent that would stop at a 401 gets a 503 instead.
	// That cannot be for ever, because such an agent also needs a 401 to go on with a join that was cut short.
	olderAgentsWait = 7 * 24 * time.Hour
	// rememberedBoards bounds what callers without a credential can make the server keep.
	rememberedBoards = 2048
)

// readmissionHash is what a token from `coracle token readmit` has in place of the hash of a secret.
// It is no SHA-256, so nobody can find a secret that goes with it.
func readmissionHash(subject string) [sha256.Size]byte {
	return sha512.Sum512_256([]byte("coracle readmit " + subject))
}

// Readmit decides on an agent whose token is not valid. It returns nil if it has made that valid again.
// A board that has been revoked gets authn.ErrInvalidCredential, as any other caller does.
func (f *Fleet) Readmit(r *http.Request) error {
	ctx, g := r.Context(), greetingOf(r)
	isOlderAgent := g.joined == "" && r.UserAgent() == "coracle-agent"
	if g.hash == "" || g.joined != "true" && !isOlderAgent {
		return authn.ErrInvalidCredential
	}
	if board, err := ledger.FindBoard(ctx, f.Store, g.hash); err == nil {
		return f.refuseKnown(board.Name)
	} else if !errors.Is(err, sqlstore.ErrNotFound) {
		return err
	}
	shown := f.readReceipt(g)
	terms, invited, err := f.findTerms(ctx, g, shown)
	var advice string
	switch {
	case err == nil:
		// An agent that hangs up must not leave half a join.
		if err = f.rejoin(context.WithoutCancel(ctx), g.hash, terms, invited); !apierrors.IsConflict(err) && !isRefusal(err) {
			return err
		}
		advice = fmt.Sprintf("it may come back as %s, but %s", terms.Name, err)
	case !errors.Is(err, authn.ErrInvalidCredential):
		return err
	case shown != nil:
		advice = fmt.Sprintf("to let it back in, run `coracle token readmit %s`", shown.Name)
	default:
		advice = fmt.Sprintf("if it is yours, let it back in with `coracle token readmit NAME --id %s`", g.hash[:idDigits])
	}
	message := "the server does not know this board, as after a restore; " + advice
	refusal := apierrors.NewUnauthorized(message)
	refusal.ErrStatus.Reason = reasonUnknownBoard
	if isOlderAgent {
		restores, err := f.Access.Restores(ctx)
		if err != nil {
			return err
		}
		if _, isJoining := f.joinsTried.Get(g.hash); isJoining || !restores.WasWithin(olderAgentsWait, f.Store.Uptime()) {
			return authn.ErrInvalidCredential
		}
		refusal = apierrors.NewServiceUnavailable(message)
	}
	if logged, _ := f.adviceLogged.Get(g.hash); logged != advice {
		f.adviceLogged.Add(g.hash, advice)
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		f.Logger.Warn("a board that this database does not know keeps trying to connect", "address", address, "advice", advice)
	}
	return refusal
}

// refuseKnown is for a board whose token has been valid here. That means a revocation, unless its Node or its Token cannot be read.
// Then the agent must keep trying, or the restore that mends the database would still leave it stopped.
func (f *Fleet) refuseKnown(name string) error {
	isItsOwn := func(key sqlstore.Key) bool {
		uid, hasPrefix := strings.CutPrefix(key.Name, tokenPrefix(name))
		return key.Resource == storedNodes && key.Name == name || key.Resource == storedTokens && hasPrefix && len(uid) == uidDigits
	}
	if slices.ContainsFunc(f.Store.KnownDamaged(), isItsOwn) {
		return apierrors.NewServiceUnavailable("the server's record of this board is damaged; its log says more")
	}
	return authn.ErrInvalidCredential
}

// findTerms returns what a board may come back as, and by which token. It fails with authn.ErrInvalidCredential unless the join token
// that the board used is still valid, or an administrator has readmitted the board.
func (f *Fleet) findTerms(ctx context.Context, g greeting, shown *receipt) (receipt, invitation, error) {
	if shown != nil {
		hashes := [][sha256.Size]byte{readmissionHash("name " + shown.Name)}
		if used, _ := hex.DecodeString(shown.JoinToken); len(used) == sha256.Size {
			hashes = append(hashes, [sha256.Size]byte(used))
		}
		for _, hash := range append(hashes, readmissionHash("all")) {
			if token, allowed, err := f.Access.JoinToken(ctx, hash); err == nil {
				return *shown, invitation{token, allowed.Nodes, "run `coracle token readmit " + shown.Name + "`"}, nil
			} else if !errors.Is(err, authn.ErrInvalidCredential) {
				return receipt{}, invitation{}, err
			}
		}
	}
	token, allowed, err := f.Access.JoinToken(ctx, readmissionHash("id "+g.hash[:idDigits]))
	if err != nil {
		return receipt{}, invitation{}, err
	}
	name, isNamed := strings.CutPrefix(token, readmissionPrefix)
	if !isNamed || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return receipt{}, invitation{}, authn.ErrInvalidCredential
	}
	invited := invitation{token, allowed.Nodes, fmt.Sprintf("run `coracle token readmit %s --id %s`", name, g.hash[:idDigits])}
	return receipt{ledger.Board{Name: name}, *allowed}, invited, nil
}

// rejoin is a join with the token that the board already has, so it passes the same checks of the name.
func (f *Fleet) rejoin(ctx context.Context, hash string, terms receipt, invited invitation) error {
	if err := f.checkStorage(); err != nil {
		return err
	}
	if _, err := f.join(ctx, &joinRequest{Name: terms.Name, SHA256: hash, invitation: invited}, &terms.Allowed); err != nil {
		return err
	}
	_, err := ledger.AddBoard(ctx, f.Store, hash, terms.Board)
	return err
}
