package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/sqlstore"
)

const (
	retryDelay      = 500 * time.Millisecond
	warningInterval = time.Minute
)

// OpenOnDatastore joins the cluster in the database at options.URL, and opens the store with that cluster's keys.
// In between it calls adopt, which takes over the cluster's settings or refuses them.
func OpenOnDatastore(
	ctx context.Context, joinOptions datastore.JoinOptions, options sqlstore.Options, adopt func(datastore.Member) error,
) (*sqlstore.Store, error) {
	db, err := sqlstore.Connect(ctx, options.URL)
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }() // whatever was written has been committed
	member, err := joinOptions.Join(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("datastore %s: %w", db, err)
	}
	if member.IsRewrapped {
		options.Logger.Info(
			"the stored keys are now wrapped under this key; each server needs it at its next start, and backups do not hold it",
			"key", joinOptions.FileKeys.ExternalPath)
	}
	for _, setting := range member.Differences {
		options.Logger.Warn("this server is set unlike one that is running; give them all the same",
			"setting", setting.Name, "here", setting.Here, "there", setting.There)
	}
	if err := adopt(member); err != nil {
		return nil, fmt.Errorf("datastore %s: %w", db, err)
	}
	options.Encryption = sqlstore.Encryption{Resources: datastore.EncryptedResources(), Ciphers: []*sqlstore.Cipher{member.Data}}
	return sqlstore.Open(ctx, options)
}

// RetryWhileDown calls attempt again for as long as it fails because the datastore is down. It tells onWait, if set, of each such failure.
func RetryWhileDown(ctx context.Context, logger *slog.Logger, onWait func(error), attempt func() error) error {
	var lastErr error
	var warnedAt time.Time
	const immediate, sliding = true, true // the delay comes after each attempt
	waitErr := wait.Backoff{Duration: retryDelay}.DelayFunc().Until(ctx, immediate, sliding, func(ctx context.Context) (bool, error) {
		lastErr = attempt()
		isDown := errors.Is(lastErr, sqlstore.ErrUnavailable) || errors.Is(lastErr, sqlstore.ErrUnknownOutcome)
		if !isDown || ctx.Err() != nil {
			return true, nil //nolint:nilerr // lastErr is returned below
		}
		if onWait != nil {
			onWait(lastErr)
		}
		if time.Since(warnedAt) > warningInterval {
			logger.Warn("waiting for the datastore", "error", lastErr)
			warnedAt = time.Now()
		}
		return false, nil
	})
	return errors.Join(waitErr, lastErr)
}
