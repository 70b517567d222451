package join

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
	"github.com/coracle/coracle/server/internal/fleet"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

const (
	// reasonUnknownBoard, in a 401, tells an agent that it has not been revoked.
	reasonUnknownBoard metav1.StatusReason = "UnknownBoard"
	// readmissionPrefix and the board's name make the name of a token from `coracle token readmit NAME`.
	readmissionPrefix = "readmit."
	// idDigits is how many hex digits of the hash of a board's token make its ID.
	idDigits = 32
	// olderAgentsWait is for how long after a restore an agent that would stop at a 401 gets a 503 instead.
	// That cannot be for ever, because such an agent also needs a 401 to go on with a join that was cut short.
	olderAgentsWait = 7 * 24 * time.Hour
)

// readmissionHash is what a token from `coracle token readmit` has in place of the hash of a secret.
// It is no SHA-256, so nobody can find a secret that goes with it.
func readmissionHash(subject string) [sha256.Size]byte {
	return sha512.Sum512_256([]byte("coracle readmit " + subject))
}

// Readmit decides on an agent whose token is not valid. It returns nil if it has made that valid again.
// A board that has been revoked gets authn.ErrInvalidCredential, as any other caller does.
func (s *Service) Readmit(r *http.Request) error {
	ctx, h := r.Context(), parseHandshake(r.Header)
	isOlderAgent := h.joined == "" && r.UserAgent() == "coracle-agent"
	if h.hash == "" || h.joined != "true" && !isOlderAgent {
		return authn.ErrInvalidCredential
	}
	if board, err := ledger.FindBoard(ctx, s.runtime.Store, h.hash); err == nil {
		return s.refuseKnown(board.Name)
	} else if !errors.Is(err, sqlstore.ErrNotFound) {
		return err
	}
	presented := s.readReceipt(h)
	terms, invited, err := s.findReadmission(ctx, h, presented)
	var advice string
	switch {
	case err == nil:
		// An agent that hangs up must not leave half a join.
		err = s.rejoin(context.WithoutCancel(ctx), h.hash, terms, invited)
		if !apierrors.IsConflict(err) && !fleet.IsPermanent(err) {
			return err
		}
		advice = fmt.Sprintf("it may come back as %s, but %s", terms.Name, err)
	case !errors.Is(err, authn.ErrInvalidCredential):
		return err
	case presented != nil:
		advice = fmt.Sprintf("to let it back in, run `coracle token readmit %s`", presented.Name)
	default:
		advice = fmt.Sprintf("if it is yours, let it back in with `coracle token readmit NAME --id %s`", h.hash[:idDigits])
	}
	message := "the server does not know this board, as after a restore; " + advice
	refusal := apierrors.NewUnauthorized(message)
	refusal.ErrStatus.Reason = reasonUnknownBoard
	if isOlderAgent {
		restores, err := s.authenticator.Restores(ctx)
		if err != nil {
			return err
		}
		if _, isJoining := s.attemptedJoins.Get(h.hash); isJoining || !restores.WasWithin(olderAgentsWait, s.runtime.Store.Uptime()) {
			return authn.ErrInvalidCredential
		}
		refusal = apierrors.NewServiceUnavailable(message)
	}
	if s.isNewWarning(h.hash, advice) {
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		s.runtime.Logger.Warn("a board that this database does not know keeps trying to connect", "address", address, "advice", advice)
	}
	return refusal
}

// refuseKnown is for a board whose token has been valid here. That means a revocation, unless its Node or its Token cannot be read.
// Then the agent must keep trying, or the restore that mends the database would still leave it stopped.
func (s *Service) refuseKnown(name string) error {
	isOfBoard := func(key sqlstore.Key) bool {
		uid, hasPrefix := strings.CutPrefix(key.Name, tokenPrefix(name))
		return key.Resource == s.nodes.Resource().StoredAs() && key.Name == name ||
			key.Resource == s.tokens.Resource().StoredAs() && hasPrefix && len(uid) == uidDigits
	}
	if slices.ContainsFunc(s.runtime.Store.Integrity().KnownDamaged(), isOfBoard) {
		return apierrors.NewServiceUnavailable("the server's record of this board is damaged; its log says more")
	}
	return authn.ErrInvalidCredential
}

// findReadmission returns what a board may come back as, and by which token. It fails with ErrInvalidCredential
// unless the join token that the board used is still valid, or an administrator has readmitted the board.
func (s *Service) findReadmission(ctx context.Context, h handshake, presented *receipt) (receipt, invitation, error) {
	if presented != nil {
		hashes := [][sha256.Size]byte{readmissionHash("name " + presented.Name)}
		if used, _ := hex.DecodeString(presented.JoinToken); len(used) == sha256.Size {
			hashes = append(hashes, [sha256.Size]byte(used))
		}
		for _, hash := range append(hashes, readmissionHash("all")) {
			if token, allowed, err := s.authenticator.JoinToken(ctx, hash); err == nil {
				return *presented, invitation{token, allowed.Nodes, "run `coracle token readmit " + presented.Name + "`"}, nil
			} else if !errors.Is(err, authn.ErrInvalidCredential) {
				return receipt{}, invitation{}, err
			}
		}
	}
	token, allowed, err := s.authenticator.JoinToken(ctx, readmissionHash("id "+h.hash[:idDigits]))
	if err != nil {
		return receipt{}, invitation{}, err
	}
	name, isNamed := strings.CutPrefix(token, readmissionPrefix)
	if !isNamed || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return receipt{}, invitation{}, authn.ErrInvalidCredential
	}
	invited := invitation{token, allowed.Nodes, fmt.Sprintf("run `coracle token readmit %s --id %s`", name, h.hash[:idDigits])}
	return receipt{ledger.Board{Name: name}, *allowed}, invited, nil
}

// rejoin is a join with the token that the board already has, so it passes the same checks of the name.
func (s *Service) rejoin(ctx context.Context, hash string, terms receipt, invited invitation) error {
	if err := s.checkStorage(); err != nil {
		return err
	}
	if _, err := s.join(ctx, &joinRequest{Name: terms.Name, SHA256: hash, invitation: invited}, &terms.Allowed); err != nil {
		return err
	}
	_, err := ledger.AddBoard(ctx, s.runtime.Store, hash, terms.Board)
	return err
}
