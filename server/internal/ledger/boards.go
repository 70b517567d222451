// Package ledger has the records that let a database tell what it has revoked from what it has never heard of.
// They are in the store and in backups like objects, but the API does not serve them.
// The package holds no state, and its writes are conditional, so its functions are safe for concurrent use.
package ledger

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/coracle/coracle/sqlstore"
)

// Boards is the store's name for the Board records. Each is named after the SHA-256 of an agent's token, in hex.
const Boards = "boards.coracle.internal"

// Board says that an agent's token has been valid in this database. It is never deleted, so a token that has
// a Board and is not valid has been revoked, and one that has none comes from a time that the database has lost.
type Board struct {
	Name string `json:"name"`
	// JoinToken is the SHA-256 of the token that the board joined with, if that is known.
	JoinToken string `json:"joinToken,omitempty"`
}

// Record returns the board as it is stored under the hash of its token.
func (b Board) Record(hash string) sqlstore.Record {
	body, _ := json.Marshal(b) // strings always encode
	return sqlstore.Record{Key: sqlstore.Key{Resource: Boards, Name: hash}, Body: body}
}

// FindBoard fails with sqlstore.ErrNotFound for a token that has never been valid here.
func FindBoard(ctx context.Context, store *sqlstore.Store, hash string) (board Board, err error) {
	record, err := store.Get(ctx, sqlstore.Key{Resource: Boards, Name: hash})
	switch {
	case errors.As(err, new(*sqlstore.DamagedError)):
		return Board{}, nil // what counts is that it exists
	case err != nil:
		return Board{}, err
	}
	err = json.Unmarshal(record.Body, &board)
	return board, err
}

// Mend replaces the damaged records. They would fail every backup, and no user can replace them.
func Mend(ctx context.Context, store *sqlstore.Store) error {
	const pageBytes = 256 << 10
	query := sqlstore.ListQuery{Selection: sqlstore.Selection{Resource: Boards, AllNamespaces: true}, MaxBytes: pageBytes}
	_, err := store.EachPage(ctx, query, func(page *sqlstore.Page) error {
		for _, damaged := range page.Damaged {
			if _, err := write(ctx, store, Board{}.Record(damaged.Name), damaged.Revision); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	_, err = ReadRestores(ctx, store) // it replaces a damaged record
	return err
}

// AddBoard writes a board unless there is one under the hash already, and returns the one that is stored.
func AddBoard(ctx context.Context, store *sqlstore.Store, hash string, board Board) (Board, error) {
	if stored, err := FindBoard(ctx, store, hash); !errors.Is(err, sqlstore.ErrNotFound) {
		return stored, err
	}
	_, err := write(ctx, store, board.Record(hash), 0)
	if errors.Is(err, sqlstore.ErrConflict) {
		return FindBoard(ctx, store, hash)
	}
	return board, err
}
