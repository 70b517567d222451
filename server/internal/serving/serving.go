// Package serving runs the HTTPS server in front of the API: its choice of certificate, its timeouts and its shutdown.
// Load the TLS settings first, so that a mistake in them stops a start early, and then call Serve.
package serving

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/listener"
)

const (
	// shutdownGrace is how long requests get to finish when the server stops.
	shutdownGrace      = 500 * time.Millisecond
	maxIdleConnections = 2048
)

// Options are what Serve needs. All are required.
type Options struct {
	Listener     *listener.Listener
	TLS          *tls.Config
	Handler      *api.Handler
	StallTimeout time.Duration
	PingInterval time.Duration
	Logger       *slog.Logger
}

// Serve serves until ctx ends or the listener fails. Then it closes the listener and every connection.
func Serve(ctx context.Context, options Options) error {
	server := &http.Server{
		Handler:           options.Handler,
		TLSConfig:         options.TLS,
		ReadHeaderTimeout: options.StallTimeout / 3,
		ReadTimeout:       options.StallTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       listener.WithConn,
		ConnState:         limit.NewIdleConnections(maxIdleConnections).Track,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 1000,
			MaxReadFrameSize:     16 << 10,
			SendPingTimeout:      2 * options.PingInterval,
			PingTimeout:          options.PingInterval,
			WriteByteTimeout:     options.StallTimeout,
		},
		// net/http logs little but failed handshakes, which any port scan causes.
		ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		if err := server.ServeTLS(options.Listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()

	// Shutdown neither ends long-running requests nor knows of websockets.
	running.Go(func() error {
		options.Handler.CloseStreams()
		return nil
	})
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		_ = server.Close() // it can only fail to close the listener, which Shutdown has done
	}
	return running.Wait()
}
