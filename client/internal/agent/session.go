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
	// stableAfterPings is how many pings show that a connection lasts.
	stableAfterPings = 2
	// minReadTimeout keeps a busy board from mistaking its own slowness for a dead connection.
	minReadTimeout = time.Second
	// networkPollInterval catches the changes of which the kernel gives no notice, such as a new host name.
	networkPollInterval = time.Minute
	maxMessageBytes     = 64 << 10
	maxQueuedMessages   = 128
	closeTimeout        = time.Second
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
	stable   signal

	network board.Network
	sent    []byte
}

// runSession keeps the server informed until the connection ends, and says why it has.
func (a *agent) runSession(ctx context.Context, socket *websocket.Conn) error {
	source := socket.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	s := &session{socket: socket, source: source, messages: make(chan message, maxQueuedMessages), stable: make(signal, 1)}
	readTimeout, missedPings := a.servers.timeout, a.servers.missedPings()
	go func() {
		defer close(s.messages)
		s.failure = s.readLoop(readTimeout, missedPings)
	}()
	defer func() { _ = socket.Close() }()
	polls := time.NewTicker(networkPollInterval)
	defer polls.Stop()
	err := a.sendReportIfChanged(ctx, s)
	for err == nil {
		select {
		case <-ctx.Done():
			goingAway := websocket.FormatCloseMessage(websocket.CloseGoingAway, "")
			_ = socket.WriteControl(websocket.CloseMessage, goingAway, time.Now().Add(closeTimeout))
			return ctx.Err()
		case m, isOpen := <-s.messages:
			if !isOpen {
				return s.failure
			}
			a.handleMessage(m)
		case <-s.stable:
			a.endOutage()
		case <-a.networkChanged:
			err = a.sendReportIfChanged(ctx, s)
		case <-a.health.changed:
			err = a.sendReportIfChanged(ctx, s)
		case <-polls.C:
			err = a.sendReportIfChanged(ctx, s)
		}
	}
	return err
}

func (a *agent) handleMessage(m message) {
	if m.PingSeconds > 0 {
		a.logFirstConnection()
	}
	if m.Receipt != "" {
		a.trySaveReceipt(m.Receipt)
	}
	if m.Problem != "" && a.loggedProblems.isNew(m.Problem) {
		a.Logger.Warn("the server refuses a part of the report", "problem", m.Problem)
	}
}

// sendReportIfChanged sends a report, unless the server has the same one.
func (a *agent) sendReportIfChanged(ctx context.Context, s *session) error {
	switch network, err := board.ReadNetwork(); {
	case err != nil && s.sent == nil:
		return fmt.Errorf("listing the board's addresses: %w", err)
	case err != nil: // keep the last list until the next poll
	case s.network.Has(s.source) && !network.Has(s.source):
		a.resetBackoff()
		return fmt.Errorf("the board has lost the address %s", s.source)
	default:
		s.network = network
	}
	text, err := json.Marshal(a.buildReport(ctx, s.network, s.source))
	if err != nil || ctx.Err() != nil || bytes.Equal(text, s.sent) { // a check that was cut short has no result
		return err
	}
	s.sent = text
	if err := s.socket.SetWriteDeadline(time.Now().Add(exchangeTimeout)); err != nil {
		return err
	}
	return s.socket.WriteMessage(websocket.TextMessage, text)
}

// readLoop answers pings and passes messages on, until the connection fails or falls silent.
// The given timeout applies until the server has said how often it pings.
func (s *session) readLoop(readTimeout time.Duration, missedPings float64) error {
	pings := 0
	extendDeadline := func() error { return s.socket.SetReadDeadline(time.Now().Add(readTimeout)) }
	answer := s.socket.PingHandler()
	s.socket.SetReadLimit(maxMessageBytes)
	s.socket.SetPingHandler(func(data string) error {
		pings++
		if pings == stableAfterPings {
			s.stable.notify()
		}
		return errors.Join(extendDeadline(), answer(data))
	})
	for {
		if err := extendDeadline(); err != nil {
			return err
		}
		var m message
		if err := s.socket.ReadJSON(&m); os.IsTimeout(err) {
			return fmt.Errorf("the server has been silent for %v", readTimeout)
		} else if err != nil {
			return err
		}
		if m.PingSeconds > 0 {
			readTimeout = max(time.Duration(missedPings*m.PingSeconds*float64(time.Second)), minReadTimeout)
		}
		select {
		case s.messages <- m:
		default: // a log that has stalled must not stop the heartbeat
		}
	}
}
