package restore

import (
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/sqlstore"
)

func withoutSecrets(records format.Records) format.Records {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for r, err := range records {
			if (err != nil || r.Resource != "secrets") && !yield(r, err) {
				return
			}
		}
	}
}

// reencrypted moves the encrypted records from one key to another.
func reencrypted(records format.Records, seal sqlstore.Seal, to, from *sqlstore.Cipher) format.Records {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for r, err := range records {
			if err == nil && seal.Covers(r.Resource) {
				err = r.MoveTo(to, from)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
