package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/client/internal/board"
)

const (
	// steadyPings is how many pings show that a connection lasts.
	steadyPings = 2
	// shortestSilence keeps a busy board from taking its own slowness for a dead link.
	shortestSilence = time.Second
	// surveyInterval catches the changes of which the kernel gives no notice, such as a new host name.
	surveyInterval  = time.Minute
	maxMessageBytes = 64 << 10
	goodbyeTimeout  = time.Second
)

// message is what the server sends.
type message struct {
	PingSeconds float64 `json:"pingSeconds"`
	Problem     string  `json:"problem"`
	Receipt     string  `json:"receipt"`
}

// session is one connection.
type session struct {
	socket   *websocket.Conn
	source   netip.Addr
	messages chan message // closed at the end
	failure  error        // why it has ended
	steady   signal

	network board.Network
	sent    []byte
}

// attend keeps the server informed until the connection ends, and says why it has.
func (a *agent) attend(ctx context.Context, socket *websocket.Conn) error {
	source := socket.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	s := &session{socket: socket, source: source, messages: make(chan message, maxNotices), steady: make(signal, 1)}
	go s.listen(a.servers.patience, a.servers.missedPings())
	defer func() { _ = socket.Close() }()
	surveys := time.NewTicker(surveyInterval)
	defer surveys.Stop()
	err := a.update(ctx, s)
	for err == nil {
		select {
		case <-ctx.Done():
			_ = socket.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseGoingAway, ""), time.Now().Add(goodbyeTimeout))
			return ctx.Err()
		case m, isOpen := <-s.messages:
			if !isOpen {
				return s.failure
			}
			a.hear(m)
		case <-s.steady:
			a.steadied()
		case <-a.network:
			err = a.update(ctx, s)
		case <-a.health.changed:
			err = a.update(ctx, s)
		case <-surveys.C:
			err = a.update(ctx, s)
		}
	}
	return err
}

func (a *agent) hear(m message) {
	if m.PingSeconds > 0 {
		a.greeted()
	}
	if m.Receipt != "" {
		a.keepReceipt(m.Receipt)
	}
	if m.Problem != "" && a.problems.isNew(m.Problem) {
		a.Logger.Warn("the server refuses a part of the report", "problem", m.Problem)
	}
}

// update sends a report, unless the server has the same one.
func (a *agent) update(ctx context.Context, s *session) error {
	switch network, err := board.Survey(); {
	case err != nil && s.sent == nil:
		return fmt.Errorf("listing the board's addresses: %w", err)
	case err != nil: // the last list stands until the next survey
	case s.network.Has(s.source) && !network.Has(s.source):
		a.resetBackoff()
		return fmt.Errorf("the board has lost the address %s", s.source)
	default:
		s.network = network
	}
	text, err := json.Marshal(a.describe(ctx, s.network, s.source))
	if err != nil || ctx.Err() != nil || bytes.Equal(text, s.sent) { // a check that was cut short has no result
		return err
	}
	s.sent = text
	if err := s.socket.SetWriteDeadline(time.Now().Add(exchangeTimeout)); err != nil {
		return err
	}
	return s.socket.WriteMessage(websocket.TextMessage, text)
}

// listen answers pings and passes messages on, until the connection fails or falls silent.
// It bears the given silence until the server has said how often it pings.
func (s *session) listen(silence time.Duration, missedPings float64) {
	defer close(s.messages)
	pings := 0
	heard := func() error { return s.socket.SetReadDeadline(time.Now().Add(silence)) }
	answer := s.socket.PingHandler()
	s.socket.SetReadLimit(maxMessageBytes)
	s.socket.SetPingHandler(func(data string) error {
		if pings++; pings == steadyPings {
			s.steady.raise()
		}
		return errors.Join(heard(), answer(data))
	})
	for s.failure = heard(); s.failure == nil; s.failure = heard() {
		var m message
		if err := s.socket.ReadJSON(&m); os.IsTimeout(err) {
			s.failure = fmt.Errorf("the server has been silent for %v", silence)
			return
		} else if err != nil {
			s.failure = err
			return
		}
		if m.PingSeconds > 0 {
			silence = max(time.Duration(missedPings*m.PingSeconds*float64(time.Second)), shortestSilence)
		}
		select {
		case s.messages <- m:
		default: // a log that has stalled must not stop the heartbeat
		}
	}
}
