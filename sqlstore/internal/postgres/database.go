package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/migrations"
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Options are for Open.
type Options struct {
	Encryption record.Encryption
	// State is loaded by Open, and then kept up to date with the commits of other servers.
	State  *logstate.State
	Logger *slog.Logger
}

// Database is one server's use of a PostgreSQL database.
type Database struct {
	options         Options
	client          *client
	readers, writer *backend.Pool
	coordinator     *coordinator
}

// Open migrates the database if need be, and takes a lease. It fails with ErrUnavailable if a later try could succeed.
func Open(ctx context.Context, url string, options Options) (*Database, error) {
	client, err := newClient(url)
	if err != nil {
		return nil, err
	}
	d := &Database{
		options:     options,
		client:      client,
		readers:     client.newPool(readConnections, answerTimeout),
		writer:      client.newPool(1, answerTimeout),
		coordinator: newCoordinator(client, options.State, options.Logger),
	}
	if err := d.join(ctx); err != nil {
		return nil, fmt.Errorf("database %s: %w", client.name, errors.Join(err, d.Close()))
	}
	d.readers.Guard = showOnlyReplicated
	d.readers.OnFailure = d.logPartialOutage
	d.writer.OnFailure = d.logPartialOutage
	return d, nil
}

func (d *Database) join(ctx context.Context) error {
	err := d.client.withSQLConn(ctx, func(conn *sqlx.Conn) error {
		var syncs bool
		if err := conn.GetContext(ctx, &syncs, `SELECT current_setting('fsync')::boolean`); err != nil {
			return err
		}
		if !syncs {
			d.options.Logger.Warn("PostgreSQL runs with fsync off, so a power cut can lose acknowledged writes", "database", d.Name())
		}
		return migrations.ApplyPostgres(ctx, conn)
	})
	if err != nil {
		return err
	}
	if err := d.coordinator.lease.renew(ctx); err != nil {
		return err
	}
	return d.writer.Transact(ctx, func(db backend.Conn) error {
		defer db.DisableTimeouts()()
		if _, err := tables.Reencrypt(db, d.options.Encryption); err != nil {
			return err
		}
		if err := d.options.State.Load(db); err != nil {
			return err
		}
		head, _ := d.options.State.Newest()
		if err := ownConn(db).awaitPublished(head, 0); err != nil {
			return err
		}
		_, err := db.StartRange(head)
		return err
	})
}

// logPartialOutage logs the failures that Sync does not meet, such as a full disk or a lack of connections.
func (d *Database) logPartialOutage(err error) {
	if errors.Is(err, backend.ErrUnavailable) && !d.coordinator.outage.isActive() {
		d.options.Logger.Error("a query failed", "database", d.Name(), "error", err)
	}
}

// Name implements backend.Database.
func (d *Database) Name() string { return d.client.name }

// Traits implements backend.Database.
func (d *Database) Traits() backend.Traits { return backend.Traits{IsRemote: true} }

// Readers implements backend.Database.
func (d *Database) Readers() *backend.Pool { return d.readers }

// Writer implements backend.Database.
func (d *Database) Writer() *backend.Pool { return d.writer }

// Coordinator implements backend.Database.
func (d *Database) Coordinator() backend.Coordinator { return d.coordinator }

// Disk implements backend.Database. Autovacuum releases the space.
func (d *Database) Disk() backend.Disk { return backend.NoDisk{Pool: d.writer} }

// CheckRecord implements backend.Database.
func (d *Database) CheckRecord(r *record.Record) error { return checkIndexable(r) }

// Run implements backend.Database.
func (d *Database) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { d.coordinator.lease.run(ctx) })
	running.Go(func() { d.coordinator.listen(ctx) })
	running.Go(func() { d.coordinator.poll(ctx) })
	_ = d.coordinator.Lead(ctx, backend.DefaultElection, func(ctx context.Context) error {
		for backend.Sleep(ctx, renewInterval) {
			_ = d.options.State.Clock.Save(ctx, d.writer) // for the servers that join; Sync logs an outage
		}
		return nil
	})
	running.Wait()
}

// Shutdown implements backend.Database. It never fails, since the leader has saved all but the last second.
func (d *Database) Shutdown(ctx context.Context) error {
	if !d.coordinator.outage.isActive() {
		_ = d.options.State.Clock.Save(ctx, d.writer)
	}
	return nil
}

// Close implements backend.Database. It ends the lease.
func (d *Database) Close() error {
	return errors.Join(d.readers.Close(), d.writer.Close(), d.coordinator.close(), d.client.db.Close())
}
