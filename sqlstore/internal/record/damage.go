package record

import (
	"fmt"
)

// Damage is a fault in the stored data that the database does not report as an error.
type Damage string

func (d Damage) Error() string { return "damaged: " + string(d) }

// DamagedError is the error for an object whose stored version fails its checksum.
// A write that names that version's revision deletes or overwrites it as usual.
type DamagedError struct {
	// Record has the key and the revision. Its labels and fields are set only if they are sound.
	// Its body is as it was found, and cannot be trusted.
	Record Record
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("the stored copy of %s is damaged at revision %d; delete the object or replace it",
		e.Record.Describe(), e.Record.Revision)
}
