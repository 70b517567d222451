package record

import (
	"encoding/json"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Checksum covers one version as it is stored, with two halves of xxHash64. Its low half is for the body,
// and its high half for the labels, the fields and whether the version is a delete.
// Each half covers the key and the revision too, so a read can verify just the part that it fetches.
type Checksum int64

const (
	// NoChecksum is in a row from before format 5, until the self-check has added one.
	NoChecksum Checksum = 0
	// ReplacedChecksum is in a damaged row that has since been deleted or overwritten.
	ReplacedChecksum Checksum = 1
)

// Scan takes any value, since a column of the wrong type is damage to one row and must not fail a whole list.
func (c *Checksum) Scan(value any) error {
	number, isNumber := value.(int64)
	*c = Checksum(number)
	if !isNumber {
		*c = -1
	}
	return nil
}

func (k Key) hash() uint64 {
	return xxhash.Sum64String(k.Resource) ^
		bits.RotateLeft64(xxhash.Sum64String(k.Namespace), 21) ^ bits.RotateLeft64(xxhash.Sum64String(k.Name), 42)
}

func fold(hash uint64) uint32 { return uint32(hash ^ hash>>32) }

func bodySum(r *Record) uint32 { return fold(r.hash() ^ xxhash.Sum64(r.Body) ^ uint64(r.Revision)) }

func attributesSum(r *Record, operation Operation) uint32 {
	sum := r.hash() ^ xxhash.Sum64String(string(r.Labels)) ^ bits.RotateLeft64(xxhash.Sum64String(string(r.Fields)), 1)
	if operation == Delete {
		sum ^= 1 << 31
	}
	return fold(sum ^ uint64(r.Revision))
}

// ChecksumOf sums a version. Of the operation it covers only whether that is Delete.
func ChecksumOf(r *Record, operation Operation) Checksum {
	return Checksum(uint64(attributesSum(r, operation))<<32 | uint64(bodySum(r)))
}

// WithRevision adds a revision to the checksum of a record whose revision was zero.
// So callers can hash their own writes, and the single writer need not.
func (c Checksum) WithRevision(revision int64) Checksum {
	half := uint64(fold(uint64(revision)))
	return c ^ Checksum(half<<32|half)
}

// MatchesAttributes verifies the key, the revision, the labels and the fields, and whether the version is a delete.
func (c Checksum) MatchesAttributes(r *Record, operation Operation) bool {
	return c == NoChecksum || uint32(uint64(c)>>32) == attributesSum(r, operation)
}

// MatchesBody verifies the key, the revision and the stored body. For a row without a checksum it can only
// test that the body is JSON. If such a body is encrypted, decrypting it is what verifies it.
func (c Checksum) MatchesBody(r *Record, encoding int64) bool {
	switch {
	case r.Body == nil:
		return false
	case c == NoChecksum:
		return encoding == EncodingSealed || json.Valid(r.Body)
	}
	return uint32(c) == bodySum(r)
}
