package fleet

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/ledger"
)

const (
	receiptHeader = "Coracle-Receipt"
	// joinedHeader is "true" if a server has accepted the agent's identity before, and "false" while its join is unconfirmed.
	// Agents that do not send it take every 401 for a revocation, and keep no receipt.
	joinedHeader = "Coracle-Joined"
)

// receipt is a board's proof that it has joined, and on what terms. The board keeps it, so it outlasts a restore.
// It is signed with a key that follows from the CA's, and is good only together with the board's token.
type receipt struct {
	ledger.Board
	Allowed resources.TokenJoin `json:"allowed"`
}

// greeting is what an agent says of itself when it opens its socket.
type greeting struct {
	// hash is the SHA-256 of its token, in hex. It is empty if the request has no bearer token.
	hash            string
	receipt, joined string
}

func greetingOf(r *http.Request) greeting {
	g := greeting{receipt: r.Header.Get(receiptHeader), joined: r.Header.Get(joinedHeader)}
	if token, hasToken := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); hasToken {
		hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
		g.hash = hex.EncodeToString(hash[:])
	}
	return g
}

// sign returns a receipt's payload with its signature.
func (f *Fleet) sign(payload, hash string) (string, error) {
	key, err := f.Access.SigningKey()
	if err != nil {
		return "", err
	}
	secret, err := key.Bytes()
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("coracle join receipt " + hash + " " + payload))
	return payload + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)), err
}

// readReceipt returns nil unless the agent has shown a receipt that this cluster signed for its token.
func (f *Fleet) readReceipt(g greeting) *receipt {
	payload, _, _ := strings.Cut(g.receipt, ".")
	signed, err := f.sign(payload, g.hash)
	if err != nil || !hmac.Equal([]byte(signed), []byte(g.receipt)) {
		return nil
	}
	r := new(receipt)
	if text, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(text, r) != nil {
		return nil
	}
	return r
}

// issueReceipt first puts the board in the ledger. A board that had a receipt and was not there could come back after its removal.
func (f *Fleet) issueReceipt(ctx context.Context, hash string, r receipt) (signed string, err error) {
	stored, err := ledger.AddBoard(ctx, f.Store, hash, r.Board)
	if err != nil {
		return "", err
	}
	r.JoinToken = cmp.Or(stored.JoinToken, r.JoinToken)
	text, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	return f.sign(base64.RawURLEncoding.EncodeToString(text), hash)
}

// renewReceipt is for a board whose join left it out of the ledger or without a receipt: one of an earlier release, or one cut short.
// It does nothing after a failure, as on a full disk, since the board's next socket brings another try.
func (k *socket) renewReceipt(g greeting, name string) {
	if g.hash == "" {
		return
	}
	wanted := receipt{ledger.Board{Name: name}, resources.TokenJoin{Advertise: k.allowed.Advertise, Namespace: k.allowed.Namespace}}
	if shown := k.fleet.readReceipt(g); shown != nil {
		wanted.JoinToken = shown.JoinToken
	}
	signed, err := k.fleet.issueReceipt(context.Background(), g.hash, wanted)
	if err == nil && g.joined != "" && signed != g.receipt {
		k.send(notice{Receipt: signed})
	}
}
