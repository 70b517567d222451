package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

const (
	// pollInterval bounds the delay if a notification is lost.
	pollInterval = time.Second
	// relistenInterval is how often the listener tests its connection, which a network can drop silently.
	relistenInterval = 10 * time.Second
)

func (c *coordinator) channel() string { return fmt.Sprint("coracle_", uint32(c.client.schema.Load())) }

func (c *coordinator) Announce(db backend.Conn, head int64) error {
	return db.Queue(`SELECT pg_notify(convert_from(?, 'UTF8'), concat(?, ' ', ?))`, c.channel(), c.serverID, head)
}

// poll syncs at intervals, until ctx ends.
func (c *coordinator) poll(ctx context.Context) {
	for backend.Sleep(ctx, pollInterval) {
		_ = c.Sync(ctx) // it logs an outage itself
	}
}

// listen syncs whenever another server announces a commit, until ctx ends. Sync logs an outage, so this does not.
func (c *coordinator) listen(ctx context.Context) {
	db := c.client.newConn(0)
	for {
		if db.Connect(ctx) == nil {
			_ = withDriver(db.sql, func(driver *pgx.Conn) error { return c.listenOn(ctx, driver) })
			if isClosed(db.sql) { // this connection is the first to learn that the database has gone
				db.markLost()
			}
			db.disconnect()
		}
		if !backend.Sleep(ctx, reconnectInterval) {
			return
		}
	}
}

func (c *coordinator) listenOn(ctx context.Context, driver *pgx.Conn) error {
	for {
		if err := c.subscribe(ctx, driver); err != nil {
			return err
		}
		_ = c.Sync(ctx) // for what came while nobody listened
		if err := c.syncOnNotifications(ctx, driver); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func (c *coordinator) subscribe(ctx context.Context, driver *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := driver.Exec(ctx, `LISTEN `+c.channel())
	return err
}

// syncOnNotifications returns context.DeadlineExceeded after relistenInterval.
func (c *coordinator) syncOnNotifications(ctx context.Context, driver *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, relistenInterval)
	defer cancel()
	for {
		notification, err := driver.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		var sender, head int64
		if _, err := fmt.Sscan(notification.Payload, &sender, &head); err == nil && sender != c.serverID {
			_ = c.SyncTo(ctx, head) // poll tries again
		}
	}
}
