// Package damage adds advice on how to recover to the errors that report a damaged database. It is safe for concurrent use.
package damage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// RestoreAdvice says how to go back to a backup. It is a phrase for the middle of a sentence.
func RestoreAdvice(dataDir string) string {
	return fmt.Sprintf("restore a backup while no server runs, with `coracle restore --data-dir %s --force FILE`, "+
		"which keeps the present files", dataDir)
}

// explainedError is an error that has the advice in it.
type explainedError struct {
	error
	dataDir string
}

func (e explainedError) Unwrap() error { return e.error }

func (e explainedError) Error() string {
	if e.dataDir == "" {
		return e.error.Error() + ". Nothing was deleted. " +
			"To recover, stop every server and run `coracle restore --datastore URL --force FILE`"
	}
	text, path := e.error.Error(), filepath.Join(e.dataDir, datadir.Database)
	if !strings.Contains(text, path) {
		text = fmt.Sprintf("database %s: %s", path, text)
	}
	return text + ". Nothing was deleted. To recover, " + RestoreAdvice(e.dataDir)
}

// Explain adds the file and the advice to an error that reports a damaged database, and returns any other as it is.
// An empty dataDir stands for a datastore.
func Explain(err error, dataDir string) error {
	if !sqlstore.IsDamage(err) || errors.As(err, new(explainedError)) {
		return err
	}
	return explainedError{err, dataDir}
}

// NewLogger returns a logger that calls Explain on the errors it is given.
// A bad page shows only when it is read, which any part of a server may be the first to do.
func NewLogger(logger *slog.Logger, dataDir string) *slog.Logger {
	return slog.New(explainingHandler{logger.Handler(), dataDir})
}

type explainingHandler struct {
	slog.Handler
	dataDir string
}

func (h explainingHandler) Handle(ctx context.Context, record slog.Record) error {
	changed := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		if err, isError := attr.Value.Any().(error); isError {
			attr.Value = slog.AnyValue(Explain(err, h.dataDir))
		}
		changed.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, changed)
}

func (h explainingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return explainingHandler{h.Handler.WithAttrs(attrs), h.dataDir}
}

func (h explainingHandler) WithGroup(name string) slog.Handler {
	return explainingHandler{h.Handler.WithGroup(name), h.dataDir}
}
