package format

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/coracle/coracle/sqlstore"
)

// TempInfix stands between a backup's name and a random number in the name of the file that it is first written to.
const TempInfix = ".partial-"

// ReadFile opens a backup, and calls read with a reader that has read the header.
func ReadFile(path string, read func(*Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	r, err := NewReader(file)
	if err != nil {
		return err
	}
	return read(r)
}

// ReadHeader returns the header of a backup.
func ReadHeader(path string) (header Header, err error) {
	err = ReadFile(path, func(r *Reader) error {
		header = r.Header
		return nil
	})
	return header, err
}

// EachRecord visits the records of a backup for as long as visit returns true.
func EachRecord(ctx context.Context, path string, visit func(*sqlstore.Stored) bool) error {
	return ReadFile(path, func(r *Reader) error {
		for record, err := range r.Records() {
			if err := errors.Join(err, ctx.Err()); err != nil || !visit(record) {
				return err
			}
		}
		return nil
	})
}

// ScheduledPrefix returns the start of the names of one cluster's scheduled backups. It is derived from the CA's certificate.
func ScheduledPrefix(caCertificate []byte) string {
	hash := sha256.Sum256(caCertificate)
	return fmt.Sprintf("coracle-%x-", hash[:4])
}

// ScheduledName returns coracle-SERVER-NUMBER-TIME.backup. The number orders the backups. The time is only for people.
func ScheduledName(prefix string, number int64, now time.Time) string {
	return fmt.Sprintf("%s%06d-%s.backup", prefix, number, now.UTC().Format("20060102T150405Z"))
}

// ParseScheduledName returns the number in the name of a scheduled backup or of its temporary file, and zero for any other name.
func ParseScheduledName(name string) (number int64, isTemp bool) {
	pattern := regexp.MustCompile(`^coracle-[0-9a-f]{8}-(\d{6,18})-\d+T\d{6}Z\.backup(` + regexp.QuoteMeta(TempInfix) + `\d+)?$`)
	parts := pattern.FindStringSubmatch(name)
	if parts == nil {
		return 0, false
	}
	number, _ = strconv.ParseInt(parts[1], 10, 64) // 18 digits fit
	return number, parts[2] != ""
}
