package join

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
	// Agents that do not send it treat every 401 as a revocation, and keep no receipt.
	joinedHeader = "Coracle-Joined"
)

// receipt is a board's proof that it has joined, and on what terms. The board keeps it, so it outlasts a restore.
// It is signed with a key derived from the CA's, and is good only together with the board's token.
type receipt struct {
	ledger.Board
	Allowed resources.TokenJoin `json:"allowed"`
}

// handshake is what an agent says of itself when it opens its socket.
type handshake struct {
	// hash is the SHA-256 of its token, in hex. It is empty if the request has no bearer token.
	hash            string
	receipt, joined string
}

func parseHandshake(header http.Header) handshake {
	h := handshake{receipt: header.Get(receiptHeader), joined: header.Get(joinedHeader)}
	if token, hasToken := strings.CutPrefix(header.Get("Authorization"), "Bearer "); hasToken {
		hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
		h.hash = hex.EncodeToString(hash[:])
	}
	return h
}

// sign returns a receipt's payload with its signature.
func (s *Service) sign(payload, hash string) (string, error) {
	key, err := s.authenticator.SigningKey()
	if err != nil {
		return "", err
	}
	secret, err := key.Bytes()
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("coracle join receipt " + hash + " " + payload))
	return payload + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)), err
}

// readReceipt returns nil unless the agent has shown a receipt that this cluster signed for its token.
func (s *Service) readReceipt(h handshake) *receipt {
	payload, _, _ := strings.Cut(h.receipt, ".")
	signed, err := s.sign(payload, h.hash)
	if err != nil || !hmac.Equal([]byte(signed), []byte(h.receipt)) {
		return nil
	}
	r := new(receipt)
	if text, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(text, r) != nil {
		return nil
	}
	return r
}

// issueReceipt first puts the board in the ledger. A board that had a receipt and was not there could come back after its removal.
func (s *Service) issueReceipt(ctx context.Context, hash string, r receipt) (signed string, err error) {
	stored, err := ledger.AddBoard(ctx, s.runtime.Store, hash, r.Board)
	if err != nil {
		return "", err
	}
	r.JoinToken = cmp.Or(stored.JoinToken, r.JoinToken)
	text, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	return s.sign(base64.RawURLEncoding.EncodeToString(text), hash)
}

// RenewReceipt is for a board whose join left it out of the ledger or without a receipt: a join under an earlier release,
// or one that was cut short. It takes the header of the agent's handshake, and returns a receipt to send to the agent, or "".
// It ignores a failure, as on a full disk, since the board's next socket brings another try.
func (s *Service) RenewReceipt(header http.Header, board string, allowed *resources.TokenAgent) string {
	h := parseHandshake(header)
	if h.hash == "" {
		return ""
	}
	wanted := receipt{ledger.Board{Name: board}, resources.TokenJoin{Advertise: allowed.Advertise, Namespace: allowed.Namespace}}
	if presented := s.readReceipt(h); presented != nil {
		wanted.JoinToken = presented.JoinToken
	}
	signed, err := s.issueReceipt(context.Background(), h.hash, wanted)
	if err != nil || h.joined == "" || signed == h.receipt {
		return ""
	}
	return signed
}
