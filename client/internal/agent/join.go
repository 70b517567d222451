package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

const howToJoin = "run `coracle token create --join` on the server, and start the agent with that as --token or CORACLE_TOKEN"

// hasUnusedToken reports whether the agent has a join token that it has not used.
func (a *agent) hasUnusedToken() bool {
	return a.Token != "" && (a.dir.joined == nil || !slices.Contains(a.dir.joined.UsedJoinTokens, secret.Hash(a.Token)))
}

// checkStart finds the mistakes that show without a server.
func (a *agent) checkStart() error {
	switch {
	case a.hasUnusedToken() || a.dir.joining != nil:
		return nil
	case a.dir.joined == nil:
		return a.notJoined()
	}
	return a.checkName()
}

func (a *agent) checkName() error {
	if name := a.dir.joined.Name; a.Name != "" && a.Name != name {
		return configError{fmt.Errorf(
			"this board has joined as %s, not as %s; to rename it, delete the Node %[1]s, %[3]s", name, a.Name, howToJoin)}
	}
	return nil
}

func (a *agent) notJoined() error {
	if a.dir.joined == nil {
		return configError{fmt.Errorf("this board has not joined; %s", howToJoin)}
	}
	return configError{fmt.Errorf(
		"the identity of %s has been revoked, and a join token is not used twice; to join again, %s", a.dir.joined.Name, howToJoin)}
}

// connect opens the socket with an identity that the board has, and joins only if the server accepts none.
func (a *agent) connect(ctx context.Context) (*websocket.Conn, error) {
	var refusal error
	// A join that was cut short may have gone through, and then needs its token no more.
	for _, id := range []*identity{a.dir.joining, a.dir.joined} {
		if id == nil {
			continue
		}
		socket, err := a.servers.current().open(ctx, id, handshakeOptions{isConfirmed: id == a.dir.joined})
		if err == nil {
			return a.acceptIdentity(id, socket)
		}
		refusal = err
		if transport.Code(err) != http.StatusUnauthorized && !isUntrusted(err) {
			return nil, err
		}
	}
	switch {
	case a.hasUnusedToken() && (!isUntrusted(refusal) || a.pinsAnotherServer()):
		return a.join(ctx)
	case isUntrusted(refusal):
		return nil, fmt.Errorf(
			"this is not the server that the board joined (%w); correct --server, or give a --token from the new one", refusal)
	case isUnknownBoard(refusal):
		return nil, refusal
	case a.dir.joined != nil:
		a.trySaveReceipt("") // or a restore from before the revocation could let the board back in
	}
	return nil, a.notJoined()
}

// trySaveReceipt does not end the run if the disk refuses: only a return after a restore needs the receipt.
func (a *agent) trySaveReceipt(receipt string) {
	if err := a.dir.saveReceipt(receipt); err != nil {
		a.Logger.Warn("the receipt for the join could not be saved", "error", err)
	}
}

func (a *agent) pinsAnotherServer() bool {
	pin, _ := secret.PinIn(a.Token) // it has been validated
	return pin != secret.Pin(cmp.Or(a.dir.joined, a.dir.joining).authority)
}

// acceptIdentity keeps the identity that the server has accepted.
func (a *agent) acceptIdentity(id *identity, socket *websocket.Conn) (*websocket.Conn, error) {
	var confirmErr error
	if id == a.dir.joining {
		confirmErr = a.confirm()
	}
	if err := cmp.Or(confirmErr, a.checkName()); err != nil {
		_ = socket.Close()
		return nil, err
	}
	if a.hasUnusedToken() {
		a.Logger.Info("the board has an identity, so the join token goes unused; to join with it, first delete the Node", "node", id.Name)
	}
	// Forget both, so that the agent cannot undo a later revocation by joining again.
	a.Token = ""
	a.dir.joining = nil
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
	id, err := a.prepareIdentity(ctx)
	if err != nil {
		return nil, err
	}
	wanted := joinRequest{Name: id.Name, SHA256: secret.Hash(id.Token), Labels: a.labels(id.Name)}
	for _, service := range a.Services {
		wanted.Advertise = append(wanted.Advertise, service.Name)
	}
	switch err := a.servers.current().join(ctx, id, a.Token, wanted); {
	case apierrors.HasStatusCause(err, "ExpiredByClock"): // if the agent stopped, a wrong clock would need a visit to the board
		return nil, fmt.Errorf("the join token has expired by the server's clock; correct that clock if it is wrong, or else %s", howToJoin)
	case apierrors.HasStatusCause(err, "NameReferredTo"):
		return nil, fatalError{fmt.Errorf("%w; or choose another name with --name", err)}
	case transport.Code(err) == http.StatusUnauthorized:
		return nil, configError{fmt.Errorf("the join token has expired, has been revoked or is mistyped; %s", howToJoin)}
	case transport.Code(err) == http.StatusConflict:
		return nil, fatalError{fmt.Errorf(
			"the name %s is taken (%w); choose another with --name, or delete that Node if this board replaces it", id.Name, err)}
	case transport.Code(err) != 0 && transport.IsPermanent(err):
		return nil, configError{fmt.Errorf("the server refuses the join: %w", err)}
	case err != nil:
		return nil, err
	}
	if err := a.dir.write(joiningFile, id); err != nil { // now with its receipt
		return nil, wrapSaving(err)
	}
	if err := a.confirm(); err != nil {
		return nil, err
	}
	return a.connect(ctx)
}

// prepareIdentity finds the server's CA by the token's pin, and saves an identity to join with.
func (a *agent) prepareIdentity(ctx context.Context) (*identity, error) {
	pin, _ := secret.PinIn(a.Token) // it has been validated
	authority, err := a.servers.current().authority(ctx, pin)
	if isUntrusted(err) {
		return nil, pinMismatchError{fmt.Errorf(
			"the server at %s is not the one that the token pins (%w), so it was sent nothing; check --server and --token",
			a.servers.current().address, err)}
	} else if err != nil {
		return nil, err
	}
	id := &identity{Name: a.Name, Token: secret.New(secret.Prefix), CA: authority.Raw, authority: authority}
	if former := a.dir.joined; former != nil {
		id.Name, id.UsedJoinTokens = cmp.Or(id.Name, former.Name), slices.Clone(former.UsedJoinTokens)
	}
	if id.Name == "" {
		if id.Name, err = hostNodeName(); err != nil {
			return nil, err
		}
	}
	id.UsedJoinTokens = append(id.UsedJoinTokens, secret.Hash(a.Token))
	if earlier := a.dir.joining; earlier != nil && earlier.Name == id.Name && earlier.authority.Equal(authority) {
		// The earlier request may yet be committed, and the name would then be taken by a token that nobody has.
		id.Token = earlier.Token
		if id.checksum() == earlier.Checksum {
			return earlier, wrapSaving(a.dir.syncWithParents())
		}
	}
	return id, wrapSaving(a.dir.savePending(id))
}

func wrapSaving(err error) error {
	if err != nil {
		return fatalError{fmt.Errorf("saving the identity: %w", err)}
	}
	return nil
}
