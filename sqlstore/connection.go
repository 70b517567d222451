package sqlstore

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/dump"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// Connection is to a PostgreSQL database, for a command or for a server that has yet to open its Store.
// Stores may be using the database meanwhile.
type Connection struct {
	ReadOnly
	admin *postgres.Admin
}

// Connect changes nothing. It fails with ErrUnavailable if a later try could succeed.
func Connect(ctx context.Context, url string) (*Connection, error) {
	admin, err := postgres.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	return &Connection{ReadOnly{source: dump.Source{Readers: admin.Pool(), IsShared: true}, close: admin.Close}, admin}, nil
}

// String names the database, without the password.
func (c *Connection) String() string { return c.admin.String() }

// ClusterConfig fails unless the database has a cluster, in this release's format.
func (c *Connection) ClusterConfig(ctx context.Context) (ClusterConfig, error) {
	return c.admin.ClusterConfig(ctx)
}

// Amend migrates, and then changes the ClusterConfig under the write lock. It tells change how many servers are running.
// After a success the caller counts as one of them until Close, so it is counted while its Store has yet to take a lease.
func (c *Connection) Amend(ctx context.Context, change func(config *ClusterConfig, servers int) error) error {
	return c.admin.Amend(ctx, change)
}

// Replace swaps the contents, in one transaction, for those that plan returns when it is shown the old ones without their records.
// It is refused while any server runs, and none can start until Close.
func (c *Connection) Replace(ctx context.Context, plan func(old Contents) (Contents, error)) error {
	return c.admin.Replace(ctx, plan)
}
