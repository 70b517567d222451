package sqlstore

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
)

// Internals are the parts of a Store that the tests of the internal packages drive directly.
type Internals struct {
	Database backend.Database
	State    *logstate.State
	Monitor  *integrity.Monitor
	// RunWriter is Run without any background work.
	RunWriter func(context.Context)
}

// InternalsOf is for those tests alone.
func InternalsOf(s *Store) Internals {
	return Internals{Database: s.db, State: s.state, Monitor: s.monitor, RunWriter: s.runWriter}
}
