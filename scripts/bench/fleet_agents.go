package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

const fleetTimeout = 2 * time.Minute

func (c *client) withToken(token string) *client {
	return &client{url: c.url, authorization: "Bearer " + token, tls: c.tls, http: c.http}
}

func boardName(i int) string { return fmt.Sprint("board-", i) }

func boardSecret(i int) string { return "secret-of-" + boardName(i) }

func (s *server) joinFleet() error {
	const joinToken, atOnce = "join-token", 32
	if _, err := s.call("POST", "/apis/coracle.internal/v1/tokens", "application/json", fmt.Sprintf(
		`{"metadata":{"name":"join"},"spec":{"sha256":"%x","user":"coracle:join","lifetimeSeconds":3600,"join":{"advertise":["mqtt"]}}}`,
		sha256.Sum256([]byte(joinToken)))); err != nil {
		return err
	}
	return parallelize(fleetSize, atOnce, func(i int) error {
		_, err := s.withToken(joinToken).call("POST", "/coracle/join", "application/json",
			fmt.Sprintf(`{"name":%q,"sha256":"%x"}`, boardName(i), sha256.Sum256([]byte(boardSecret(i)))))
		return err
	})
}

func boardReport(i int) []byte {
	return fmt.Appendf(nil, `{"nodeInfo":{"machineID":"%032x","bootID":"%036[1]x","kernelVersion":"6.12.47","osImage":"Debian GNU/Linux 13",
"kubeletVersion":"v1.0.0","operatingSystem":"linux","architecture":"arm64"},"capacity":{"cpu":"4","memory":"427104Ki"},
"addresses":[{"type":"InternalIP","address":%[2]q},{"type":"Hostname","address":%[3]q}],
"labels":{"kubernetes.io/hostname":%[3]q,"kubernetes.io/os":"linux","kubernetes.io/arch":"arm64"},
"services":[{"name":"mqtt","port":1883,"ip":%[2]q,"ready":true}]}`, i, fmt.Sprintf("198.18.%d.%d", i/250, 1+i%250), boardName(i))
}

// simulatedFleet is agents that each have a TLS connection of their own, report once on it, and answer pings.
type simulatedFleet struct {
	client  atomic.Pointer[client]
	sockets [fleetSize]atomic.Pointer[websocket.Conn]
	reports atomic.Int64
	running sync.WaitGroup
}

// start runs the agents. One that loses its socket dials again at once, which is the worst case, and after a failure with jitter.
func (f *simulatedFleet) start(ctx context.Context) {
	const retryWithin = 2 * time.Second
	for i := range fleetSize {
		f.running.Go(func() {
			for ctx.Err() == nil {
				if conn, err := f.client.Load().withToken(boardSecret(i)).dial("/coracle/agent"); err == nil {
					f.runSession(ctx, i, conn)
				} else {
					time.Sleep(rand.N(retryWithin))
				}
			}
		})
	}
}

func (f *simulatedFleet) runSession(ctx context.Context, i int, conn *websocket.Conn) {
	disconnect := func() { _ = conn.Close() }
	defer disconnect()
	defer context.AfterFunc(ctx, disconnect)()
	f.sockets[i].Store(conn)
	err := conn.WriteMessage(websocket.TextMessage, boardReport(i))
	if err == nil {
		f.reports.Add(1)
	}
	for err == nil {
		_, _, err = conn.ReadMessage()
	}
}

func (f *simulatedFleet) reconnect() error {
	reported := f.reports.Load()
	for i := range f.sockets {
		_ = f.sockets[i].Load().Close() // one that is closed already is dialling
	}
	return f.awaitReports(reported + fleetSize)
}

func (f *simulatedFleet) awaitReports(count int64) error {
	for deadline := time.Now().Add(fleetTimeout); f.reports.Load() < count; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("not every agent came back")
		}
	}
	return nil
}
