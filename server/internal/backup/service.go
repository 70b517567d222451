package backup

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/damage"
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
	// lock is a channel, so that a job can stop waiting for it. It lets one job read the whole database at a time.
	lock chan struct{}
}

// NewService returns the service of a directory and its open store.
func NewService(dir *datadir.Dir, store *sqlstore.Store, logger *slog.Logger) *Service {
	return newService(source{dir, store, directoryKeys{dir: dir}}, store, logger)
}

// NewSharedService returns the service of a store on a datastore, whose data key is given.
func NewSharedService(data *sqlstore.Cipher, store *sqlstore.Store, logger *slog.Logger) *Service {
	return newService(source{db: store, keys: datastoreKeys{read: store.Cluster().Config, data: data}}, store, logger)
}

func newService(from source, store *sqlstore.Store, logger *slog.Logger) *Service {
	return &Service{source: from, store: store, logger: logger, lock: make(chan struct{}, 1)}
}

func (s *Service) exclusively(ctx context.Context, job func() error) error {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
		if s.dir == nil {
			return damage.Explain(job(), "")
		}
		return damage.Explain(job(), s.dir.Path(""))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// NewHeader returns the header for the next backup, with the keys as they are now. It fails if they are damaged.
func (s *Service) NewHeader(ctx context.Context) (format.Header, error) { return s.keys.header(ctx) }

// Save writes a backup with a header from NewHeader, and returns the completed header.
// It leaves at path either what was there or a whole backup.
func (s *Service) Save(ctx context.Context, path string, header format.Header, now time.Time) (saved format.Header, err error) {
	err = s.exclusively(ctx, func() (err error) {
		_ = ledger.Mend(ctx, s.store) // the backup reports any damage that is left
		saved, err = s.write(ctx, path, header, now, nil)
		return err
	})
	return saved, err
}

// Routes returns the handlers that the commands call. They are for the administrator alone: an export has every object in it.
// It has no key file, so its Secrets stay encrypted.
// A client that takes nothing for stallTimeout is dropped, because it holds up compaction.
func (s *Service) Routes(stallTimeout time.Duration) map[string]http.Handler {
	return map[string]http.Handler{
		checkRoute: s.route(stallTimeout, func(ctx context.Context, _ io.Writer) error { return s.store.Check(ctx) }),
		exportRoute: s.route(stallTimeout, func(ctx context.Context, client io.Writer) error {
			_ = ledger.Mend(ctx, s.store) // the export reports any damage that is left
			_, err := format.Write(client, format.Header{}, func(sink sqlstore.Sink) error { return s.store.Export(ctx, sink) }, nil)
			return err
		}),
	}
}

func (s *Service) route(stallTimeout time.Duration, job func(context.Context, io.Writer) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Trailer", outcomeTrailer)
		client := deadlineWriter{w, stallTimeout}
		err := s.exclusively(r.Context(), func() error { return job(r.Context(), client) })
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
		_ = client.setDeadline(time.Now().Add(stallTimeout)) // the write above has just set one
	})
}

// deadlineWriter has a deadline only during a write: over HTTP/2, one that passes between writes ends the reply too.
type deadlineWriter struct {
	writer  http.ResponseWriter
	timeout time.Duration
}

func (w deadlineWriter) setDeadline(until time.Time) error {
	return http.NewResponseController(w.writer).SetWriteDeadline(until)
}

func (w deadlineWriter) Write(content []byte) (int, error) {
	if err := w.setDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	n, err := w.writer.Write(content)
	if err != nil {
		return n, err
	}
	return n, w.setDeadline(time.Time{})
}
