package backup

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

const (
	exportRoute = "coracle/export"
	checkRoute  = "coracle/check"
	// outcomeTrailer ends each reply, since a failure can come after the status. It is succeeded, or a quoted error.
	outcomeTrailer = "Coracle-Outcome"
	succeeded      = "ok"
)

// Service does for a running server what the commands cannot do beside it.
type Service struct {
	source
	store  *sqlstore.Store
	logger *slog.Logger
	// turn lets one job read the whole database at a time.
	turn chan struct{}
}

// NewService returns the service of a directory and its open store.
func NewService(dir *datadir.Dir, store *sqlstore.Store, logger *slog.Logger) *Service {
	return newService(source{dir, store, ownKeys{dir: dir}}, store, logger)
}

// NewSharedService returns the service of a store on a datastore, whose data key is given.
func NewSharedService(data *sqlstore.Cipher, store *sqlstore.Store, logger *slog.Logger) *Service {
	return newService(source{db: store, keys: sharedKeys{read: store.ClusterConfig, data: data}}, store, logger)
}

func newService(from source, store *sqlstore.Store, logger *slog.Logger) *Service {
	return &Service{source: from, store: store, logger: logger, turn: make(chan struct{}, 1)}
}

func (s *Service) inTurn(ctx context.Context, job func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		if s.dir == nil {
			return ExplainDamage(job(), "")
		}
		return ExplainDamage(job(), s.dir.Path(""))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Routes are for the administrator alone: an export has every object in it, though no key file, and so the Secrets only encrypted.
// A client that takes nothing for stallTimeout is dropped, because it holds up compaction.
func (s *Service) Routes(stallTimeout time.Duration) map[string]http.Handler {
	return map[string]http.Handler{
		checkRoute: s.route(stallTimeout, func(ctx context.Context, _ io.Writer) error { return s.store.Check(ctx) }),
		exportRoute: s.route(stallTimeout, func(ctx context.Context, client io.Writer) error {
			_ = ledger.Mend(ctx, s.store) // the export reports any damage that is left
			_, err := encode(client, Header{}, func(sink sqlstore.Sink) error { return s.store.Export(ctx, sink) }, silent)
			return err
		}),
	}
}

func (s *Service) route(stallTimeout time.Duration, job func(context.Context, io.Writer) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Trailer", outcomeTrailer)
		client := impatientWriter{w, stallTimeout}
		err := s.inTurn(r.Context(), func() error { return job(r.Context(), client) })
		if sqlstore.IsDamage(err) {
			s.logger.Error("the database is damaged", "error", err)
		}
		outcome := succeeded
		if err != nil {
			outcome = strconv.QuoteToASCII(err.Error())
		}
		if _, err := client.Write(nil); err != nil { // the header goes first, or the outcome would be part of it
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(outcomeTrailer, outcome)
		_ = client.allow(time.Now().Add(stallTimeout)) // it has just worked
	})
}

// impatientWriter has a deadline only during a write: over HTTP/2, one that passes between writes ends the reply too.
type impatientWriter struct {
	writer   http.ResponseWriter
	patience time.Duration
}

func (w impatientWriter) allow(until time.Time) error {
	return http.NewResponseController(w.writer).SetWriteDeadline(until)
}

func (w impatientWriter) Write(content []byte) (int, error) {
	if err := w.allow(time.Now().Add(w.patience)); err != nil {
		return 0, err
	}
	n, err := w.writer.Write(content)
	if err != nil {
		return n, err
	}
	return n, w.allow(time.Time{})
}
