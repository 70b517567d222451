// Package sqlite is the store's back end on SQLite, in a file or in memory. Open and OpenMemory return a backend.Database,
// which is safe for concurrent use. OpenReader, OpenDamaged and Import work on a file that no store has open.
//
// # Durability
//
// One connection writes, in WAL mode with synchronous=FULL. Each commit is padded to the end of its sector of the WAL,
// so that a power cut during the next cannot tear it (driver.go). A new database, like every other file, is made under
// a temporary name, synced and renamed. The format is checked on a read-only connection, so a database from a newer
// release is not touched.
//
// # Damage
//
// A start reads the WAL past its first bad frame, to tell damage from a torn commit (wal.go). If commits were lost, or the files
// are copies, it moves the revisions ahead so that clients list again (recovery.go). Before and after each transaction the
// writer verifies that both files are still the ones that it left (watch.go).
//
// # A full disk
//
// A reserve file holds blocks for deletes and compaction (reserve.go, full_disk.go). If a start finds a WAL whose new pages
// do not fit into the database file, it copies them in rounds, and makes room by punching holes in the WAL (drain.go).
//
// # A stalled disk
//
// The process holds the database exclusively, through the unix-excl VFS, which keeps the WAL's index on the heap. In the usual
// mapped file readers write to that index too. On a stalled disk such a write waits in a page fault, where Go cannot preempt it,
// and the next garbage collection then stops every goroutine. The files are also marked to keep no access times,
// since a read would wait for the file system's journal to record one.
package sqlite
