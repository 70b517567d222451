// Package storage tests what is stored: backups, restores, damage, encryption, size limits, PostgreSQL and the data of earlier releases.
package storage

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
