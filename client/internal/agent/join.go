package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client/internal/link"
	"github.com/coracle/coracle/client/internal/secret"
)

const howToJoin = "run `coracle token create --join` on the server, and start the agent with that as --token or CORACLE_TOKEN"

// final is an error that ends the run, although a later run may fare better.
type final struct{ error }

// unpinned is the error for a server that the join token does not lead to. The run ends if all are such.
type unpinned struct{ error }

func mayBeOurs(failure error) bool {
	_, isUnpinned := errors.AsType[unpinned](failure)
	return !isUnpinned
}

// hasFreshToken reports whether the agent has a join token that it has not used.
func (a *agent) hasFreshToken() bool {
	return a.Token != "" && (a.dir.joined == nil || !slices.Contains(a.dir.joined.Spent, secret.Hash(a.Token)))
}

// checkStart finds what needs no server to be found.
func (a *agent) checkStart() error {
	switch {
	case a.hasFreshToken() || a.dir.joining != nil:
		return nil
	case a.dir.joined == nil:
		return a.notJoined()
	}
	return a.checkName()
}

func (a *agent) checkName() error {
	if name := a.dir.joined.Name; a.Name != "" && a.Name != name {
		return needsChange{fmt.Errorf("this board has joined as %s, not as %s; to rename it, delete the Node %[1]s, %[3]s", name, a.Name, howToJoin)}
	}
	return nil
}

func (a *agent) notJoined() error {
	if a.dir.joined == nil {
		return needsChange{fmt.Errorf("this board has not joined; %s", howToJoin)}
	}
	return needsChange{fmt.Errorf("the identity of %s has been revoked, and a join token is not used twice; to join again, %s", a.dir.joined.Name, howToJoin)}
}

// enter opens the socket with an identity that the board has, and joins only if the server accepts none.
func (a *agent) enter(ctx context.Context) (*websocket.Conn, error) {
	var refusal error
	// A join that was cut short may have gone through, and then needs its token no more.
	for _, id := range []*identity{a.dir.joining, a.dir.joined} {
		if id == nil {
			continue
		}
		socket, err := a.servers.current().open(ctx, id, id == a.dir.joined)
		if err == nil {
			return a.keep(id, socket)
		} else if refusal = err; link.Code(err) != http.StatusUnauthorized && !isStranger(err) {
			return nil, err
		}
	}
	switch {
	case a.hasFreshToken() && (!isStranger(refusal) || a.pinsAnotherServer()):
		return a.join(ctx)
	case isStranger(refusal):
		return nil, fmt.Errorf("this is not the server that the board joined (%w); correct --server, or give a --token from the new one", refusal)
	case isForgotten(refusal):
		return nil, refusal
	case a.dir.joined != nil:
		a.keepReceipt("") // or a restore from before the revocation could let the board back in
	}
	return nil, a.notJoined()
}

// keepReceipt does not end the run if the disk refuses: only a return after a restore needs the receipt.
func (a *agent) keepReceipt(receipt string) {
	if err := a.dir.saveReceipt(receipt); err != nil {
		a.Logger.Warn("the receipt for the join could not be saved", "error", err)
	}
}

func (a *agent) pinsAnotherServer() bool {
	pin, _ := secret.PinIn(a.Token) // it has been validated
	return pin != secret.Pin(cmp.Or(a.dir.joined, a.dir.joining).authority)
}

// keep settles on the identity that the server has accepted.
func (a *agent) keep(id *identity, socket *websocket.Conn) (*websocket.Conn, error) {
	var err error
	if id == a.dir.joining {
		err = a.confirm()
	}
	if err = cmp.Or(err, a.checkName()); err != nil {
		_ = socket.Close()
		return nil, err
	}
	if a.hasFreshToken() {
		a.Logger.Info("the board has an identity, so the join token goes unused; to join with it, first delete the Node", "node", id.Name)
	}
	a.Token, a.dir.joining = "", nil // a revocation from now on must hold
	return socket, nil
}

func (a *agent) confirm() error {
	if err := a.dir.confirm(); err != nil {
		return wrapSaving(err)
	}
	a.Logger.Info("joined", "node", a.dir.joined.Name)
	return nil
}

func (a *agent) join(ctx context.Context) (*websocket.Conn, error) {
	id, err := a.propose(ctx)
	if err != nil {
		return nil, err
	}
	wanted := joinRequest{Name: id.Name, SHA256: secret.Hash(id.Token), Labels: a.labels(id.Name)}
	for _, service := range a.Services {
		wanted.Advertise = append(wanted.Advertise, service.Name)
	}
	switch err := a.servers.current().join(ctx, id, a.Token, wanted); {
	case apierrors.HasStatusCause(err, "ExpiredByClock"): // to stop would let a wrong clock cost a visit
		return nil, fmt.Errorf("the join token has expired by the server's clock; correct that clock if it is wrong, or else %s", howToJoin)
	case apierrors.HasStatusCause(err, "NameReferredTo"):
		return nil, final{fmt.Errorf("%w; or choose another name with --name", err)}
	case link.Code(err) == http.StatusUnauthorized:
		return nil, needsChange{fmt.Errorf("the join token has expired, has been revoked or is mistyped; %s", howToJoin)}
	case link.Code(err) == http.StatusConflict:
		return nil, final{fmt.Errorf("the name %s is taken (%w); choose another with --name, or delete that Node if this board replaces it", id.Name, err)}
	case link.Code(err) != 0 && link.IsPermanent(err):
		return nil, needsChange{fmt.Errorf("the server refuses the join: %w", err)}
	case err != nil:
		return nil, err
	}
	if err := a.dir.write(joiningFile, id); err != nil { // now with its receipt
		return nil, wrapSaving(err)
	}
	if err := a.confirm(); err != nil {
		return nil, err
	}
	return a.enter(ctx)
}

// propose finds the server's CA by the token's pin, and saves an identity to join with.
func (a *agent) propose(ctx context.Context) (*identity, error) {
	pin, _ := secret.PinIn(a.Token) // it has been validated
	authority, err := a.servers.current().authority(ctx, pin)
	if isStranger(err) {
		return nil, unpinned{fmt.Errorf("the server at %s is not the one that the token pins (%w), so it was sent nothing; check --server and --token", a.servers.current().address, err)}
	} else if err != nil {
		return nil, err
	}
	id := &identity{Name: a.Name, Token: secret.New(secret.Prefix), CA: authority.Raw, authority: authority}
	if former := a.dir.joined; former != nil {
		id.Name, id.Spent = cmp.Or(id.Name, former.Name), slices.Clone(former.Spent)
	}
	if id.Name == "" {
		if id.Name, err = nameOfHost(); err != nil {
			return nil, err
		}
	}
	id.Spent = append(id.Spent, secret.Hash(a.Token))
	if earlier := a.dir.joining; earlier != nil && earlier.Name == id.Name && earlier.authority.Equal(authority) {
		// The earlier request may yet be committed, and the name would then be taken by a token that nobody has.
		if id.Token = earlier.Token; id.sum() == earlier.Checksum {
			return earlier, wrapSaving(a.dir.syncWithParents())
		}
	}
	return id, wrapSaving(a.dir.propose(id))
}

func wrapSaving(err error) error {
	if err != nil {
		return final{fmt.Errorf("saving the identity: %w", err)}
	}
	return nil
}

func endsTheRun(err error) bool {
	_, isFinal := errors.AsType[final](err)
	return isFinal || NeedsChange(err)
}
