package sqlstore

import (
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/dump"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// The types that the internal packages share with callers. Their fields and methods are documented where they are defined.
type (
	// Key names an object.
	Key = record.Key
	// Record is one version of an object.
	Record = record.Record
	// Attributes are the labels or the selectable fields of a record.
	Attributes = record.Attributes
	// Operation is what a change does to its key.
	Operation = record.Operation
	// Selection picks objects of one resource.
	Selection = record.Selection
	// Tag is a key in a record's Fields that the store keeps an index of.
	Tag = record.Tag
	// Stored is a record as the database has it, perhaps encrypted.
	Stored = record.Stored

	// Encryption says which bodies are encrypted, and under which keys.
	Encryption = record.Encryption
	// Cipher is a key, ready for use.
	Cipher = record.Cipher
	// DataKey is a Cipher in the form in which it is stored.
	DataKey = record.DataKey
	// Seal is a database's own record of its Encryption.
	Seal = record.Seal

	// Position is how far a database has come.
	Position = tables.Position
	// Gap is revisions that a database has skipped.
	Gap = backend.Gap
	// Gaps are in no order, and may overlap.
	Gaps = backend.Gaps
	// Sink takes an export.
	Sink = dump.Sink
	// Salvaged is what a salvage has found out beside the records.
	Salvaged = dump.Salvaged

	// ClusterConfig is what the servers on one PostgreSQL database share beside objects.
	ClusterConfig = postgres.ClusterConfig
	// Contents are all that a PostgreSQL database holds.
	Contents = postgres.Contents
	// AgentOwner is one server's access to the record of which server owns each agent.
	AgentOwner = postgres.AgentOwner
	// Agent is named by the UID and the name of its Node.
	Agent = postgres.Agent
	// AgentServer is a server that holds a lease, or owns agents, or both.
	AgentServer = postgres.AgentServer
)

// The operations.
const (
	Create = record.Create
	Update = record.Update
	Delete = record.Delete
)

// MinRevisionSkip is the least that Open moves the revisions ahead by, in a file that is a copy or has lost writes.
const MinRevisionSkip = sqlite.MinRevisionSkip

// NewAttributes encodes a set. Its keys must hold no comma and no equals sign.
func NewAttributes(set map[string]string) Attributes { return record.NewAttributes(set) }

// SharedTag returns a tag that any number of records may have.
func SharedTag(name string) Tag { return record.SharedTag(name) }

// ExclusiveTag returns a tag that only one record may have. A write that would make a second fails with ErrTaken.
func ExclusiveTag(name string) Tag { return record.ExclusiveTag(name) }

// NewCipher takes a random key.
func NewCipher(key [32]byte) (*Cipher, error) { return record.NewCipher(key) }

// RandomCipher makes a new key.
func RandomCipher() (*Cipher, error) { return record.RandomCipher() }
