package tables

import (
	"errors"
	"fmt"
	"slices"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// ReadSeal reads every released format.
func ReadSeal(db backend.Conn) (seal record.Seal, err error) {
	if hasColumn, err := db.HasColumn("state", "sealed"); !hasColumn {
		return seal, err
	}
	err = db.Row(`SELECT sealed, key_id, key_origin FROM state`).Scan(&seal.Resources, &seal.KeyID, &seal.Origin)
	return seal, err
}

// SetSeal records which bodies are encrypted, and under which key.
func SetSeal(db backend.Conn, seal record.Seal) error {
	return db.Queue(`UPDATE state SET sealed = ?, key_id = ?, key_origin = ?`, seal.Resources, seal.KeyID, seal.Origin)
}

// Reencrypt brings every version in the log under the wanted encryption, and reports whether that meant rewriting bodies.
// It must run in one transaction, so that one key always opens them all.
func Reencrypt(db backend.Conn, wanted record.Encryption) (hasRewritten bool, err error) {
	var to record.Seal
	if len(wanted.Resources) > 0 {
		if len(wanted.Ciphers) == 0 {
			return false, errors.New("the resources to encrypt have no key")
		}
		to = wanted.Ciphers[0].Seal(slices.Sorted(slices.Values(wanted.Resources)), wanted.Origin)
	}
	from, err := ReadSeal(db)
	if err != nil || from == to {
		return false, err
	}
	if from.KeyID != "" && from.Among(wanted.Ciphers) == nil {
		return false, fmt.Errorf("it is encrypted under key %s, which was not given", from.KeyID)
	}
	if from.KeyID == to.KeyID && from.Resources == to.Resources {
		return false, SetSeal(db, to)
	}
	const isConcerned = `instr(?, ' ' || resource || ' ') > 0 AND body IS NOT NULL`
	for after := int64(0); ; {
		page, err := LogRowsAfter(db, after, isConcerned, from.Resources+to.Resources)
		if err != nil {
			return false, err
		}
		if len(page) == 0 {
			return true, SetSeal(db, to)
		}
		for _, r := range page {
			if err := reencryptRow(db, r, from, to, wanted.Ciphers); err != nil {
				return false, err
			}
			after = r.Revision
		}
	}
}

func reencryptRow(db backend.Conn, r LogRow, from, to record.Seal, ciphers []*record.Cipher) (err error) {
	if r.Verify(from, ciphers) != nil {
		// A new checksum would make a damaged version look sound. Its body is overwritten, since it may be in the clear.
		return db.Queue(`UPDATE log SET body = ? WHERE revision = ?`, []byte("damaged"), r.Revision)
	}
	if from.Covers(r.Resource) {
		if r.Body, err = from.Among(ciphers).Decrypt(&r.Record); err != nil {
			return err
		}
	}
	if to.Covers(r.Resource) {
		r.Body = ciphers[0].Encrypt(&r.Record)
	}
	const statement = `UPDATE log SET encoding = ?, body = ? WHERE revision = ?`
	if err := db.Queue(statement, to.EncodingOf(r.Resource), r.Body, r.Revision); err != nil {
		return err
	}
	return SetChecksum(db, &r)
}
