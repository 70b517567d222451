package sqlstore

import (
	"encoding/json"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// checksum covers one version as it is stored. Its low half is for the body, and its high half for the labels,
// the fields and whether the version is a delete. Each half covers the key and the revision too,
// so a read can verify just the part that it fetches.
type checksum int64

const (
	// noChecksum is in a row from before format 5, until the self-check has added one.
	noChecksum checksum = 0
	// replacedChecksum is in a damaged row that has since been deleted or overwritten.
	replacedChecksum checksum = 1
)

// Scan takes any value, since a column of the wrong type is damage to one row and must not fail a whole list.
func (c *checksum) Scan(value any) error {
	number, isNumber := value.(int64)
	if *c = checksum(number); !isNumber {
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

func attributesSum(r *Record, isLive bool) uint32 {
	sum := r.hash() ^ xxhash.Sum64String(string(r.Labels)) ^ bits.RotateLeft64(xxhash.Sum64String(string(r.Fields)), 1)
	if !isLive {
		sum ^= 1 << 31
	}
	return fold(sum ^ uint64(r.Revision))
}

func checksumOf(r *Record, isLive bool) checksum {
	return checksum(uint64(attributesSum(r, isLive))<<32 | uint64(bodySum(r)))
}

// at takes the checksum of a record without a revision, and adds one. That leaves the writer no hashing to do.
func (c checksum) at(revision int64) checksum {
	half := uint64(fold(uint64(revision)))
	return c ^ checksum(half<<32|half)
}

func (c checksum) matchesAttributes(r *Record, isLive bool) bool {
	return c == noChecksum || uint32(uint64(c)>>32) == attributesSum(r, isLive)
}

// matchesBody can ask of a row without a checksum only that its body is JSON. Decrypting verifies one that is sealed.
func (c checksum) matchesBody(r *Record, isSealed bool) bool {
	switch {
	case r.Body == nil:
		return false
	case c == noChecksum:
		return isSealed || json.Valid(r.Body)
	}
	return uint32(c) == bodySum(r)
}

// openBody verifies a stored body, and decrypts it if need be. It reports false for one that is damaged.
func (s *Store) openBody(r *Record, sum checksum) bool {
	cipher := s.cipherFor(r.Resource) // Open has left all the bodies of such a resource sealed
	if !sum.matchesBody(r, cipher != nil) {
		return false
	}
	if cipher == nil {
		return true
	}
	body, err := cipher.open(r)
	if err == nil {
		r.Body = body
	}
	return err == nil
}

// openRecord is openBody for a live version that was read with its attributes.
func (s *Store) openRecord(r *Record, sum checksum) bool {
	return sum.matchesAttributes(r, true) && s.openBody(r, sum)
}
