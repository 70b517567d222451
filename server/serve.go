package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/listener"
)

// shutdownGrace is how long requests get to finish when the server stops.
const shutdownGrace = 500 * time.Millisecond

func localURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return (&url.URL{Scheme: "https", Host: address.String()}).String()
}

func (s *Server) serve(ctx context.Context, config *Config, bound net.Listener, security *tls.Config, handler *api.Handler) {
	web := &http.Server{
		Handler:           handler,
		TLSConfig:         security,
		ReadHeaderTimeout: config.StallTimeout / 3,
		ReadTimeout:       config.StallTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       listener.WithConn,
		ConnState:         limit.NewIdleConnections(2048).Track,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 1000,
			MaxReadFrameSize:     16 << 10,
			SendPingTimeout:      2 * config.PingInterval,
			PingTimeout:          config.PingInterval,
			WriteByteTimeout:     config.StallTimeout,
		},
		// net/http logs little but failed handshakes, which any port scan causes.
		ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := web.ServeTLS(listener.Wrap(bound), "", ""); !errors.Is(err, http.ErrServerClosed) {
			s.fail(err)
		}
	})
	s.cleanups = append(s.cleanups, func() error {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		serving.Go(handler.CloseStreams)
		if web.Shutdown(grace) != nil {
			_ = web.Close() // it can only fail to close the listener, which Shutdown has done
		}
		serving.Wait()
		return nil
	})
}
