package format

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

const (
	version = 1
	// maxFieldBytes is far above the largest object.
	maxFieldBytes = 32 << 20
	// MaxRevision is the largest whole number that JavaScript clients can hold.
	MaxRevision = 1<<53 - 1
)

// Header is the first field of a backup, in JSON.
type Header struct {
	Version int `json:"version"`
	// TakenAt is the wall clock in microseconds since 1970. It may have been wrong.
	TakenAt  int64 `json:"takenAt"`
	Revision int64 `json:"revision"`
	Reserved int64 `json:"reserved"`
	// Uptime is in milliseconds.
	Uptime  int64             `json:"uptime"`
	Records int64             `json:"records"`
	Keys    credentials.Files `json:"keys,omitempty"`
	Seal    sqlstore.Seal     `json:"seal,omitzero"`
	// WrappedKey is the data key of a datastore that has a key file. It is the key that Seal names.
	WrappedKey sqlstore.DataKey `json:"wrappedKey,omitzero"`
	// Settings are those that the servers of a datastore share.
	Settings json.RawMessage `json:"settings,omitempty"`
	// Gaps are the revisions that a datastore has skipped since it was created or restored.
	Gaps sqlstore.Gaps `json:"gaps,omitempty"`
	// Database is the UID of the namespace kube-system. Only the schedule writes it, to find its own backups quickly.
	Database types.UID `json:"database,omitempty"`
	// IsExtra marks a backup that the schedule took before one was due, because of a revocation.
	IsExtra bool `json:"extra,omitempty"`
	// HasNewCredentials is set if the CA and the token in Keys are new, because the cluster's own could not be read.
	// SealedCredentials may then have those as the datastore did, under the Seal's key.
	HasNewCredentials bool   `json:"newCredentials,omitempty"`
	SealedCredentials []byte `json:"sealedCredentials,omitempty"`
	// Incomplete names the resources of which damaged objects were left out.
	Incomplete []string `json:"incomplete,omitempty"`
}

// Position returns where the store was when the backup was taken.
func (h *Header) Position() sqlstore.Position {
	return sqlstore.Position{
		Revision: h.Revision, Reserved: h.Reserved, Uptime: time.Duration(h.Uptime) * time.Millisecond, Seal: h.Seal, Gaps: h.Gaps,
	}
}

// DatabaseKey is the key of the object whose UID identifies a database. The first start makes it, and a restore keeps it.
func DatabaseKey() sqlstore.Key {
	return sqlstore.Key{Resource: "namespaces", Name: metav1.NamespaceSystem}
}

// OwnCipher returns the key to the Secrets if the backup holds it, and otherwise nil.
func (h *Header) OwnCipher() *sqlstore.Cipher {
	ciphers, _ := keyfile.Parse(h.Keys[datadir.EncryptionKey]) // a bad file has none
	return h.Seal.Among(ciphers)
}

// LacksKey reports whether a server needs a key that is not in the backup.
func (h *Header) LacksKey() bool { return h.Seal.KeyID != "" && h.OwnCipher() == nil }

// ExternalKeyPath returns the file in which the key that the backup lacks last was, if that is known.
func (h *Header) ExternalKeyPath() string { return cmp.Or(h.WrappedKey.Origin, h.Seal.Origin) }

// DescribeKey names a key whose file may be unknown.
func DescribeKey(file string) string {
	if file == "" {
		return "the encryption key"
	}
	return fmt.Sprintf("the encryption key %q", file)
}

// IsWrapped reports whether the backup is of a datastore whose data key is encrypted under a key file.
func (h *Header) IsWrapped() bool { return h.WrappedKey.WrappedBy != "" }

// Cipher returns the key to a backup's Secrets, or nil if the backup lacks that and fileKeys has no keys.
func (h *Header) Cipher(fileKeys keyfile.Keys) (*sqlstore.Cipher, error) {
	switch {
	case !h.LacksKey() || len(fileKeys.Ciphers) == 0:
		return h.OwnCipher(), nil
	case h.IsWrapped():
		return fileKeys.Unwrap(h.WrappedKey)
	}
	return fileKeys.Open(h.Seal)
}
