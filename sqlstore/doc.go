// Package sqlstore keeps objects in SQLite or PostgreSQL as a log of revisions. It does not look inside their bodies.
//
// # Use
//
// Open a Store, call Run, and Close it after Run has returned. Its methods fall into these groups:
//
//   - Objects: Get, List, EachPage, Count and Versions read them, and Commit writes one.
//   - The log: Head, Bounds, CheckNotLost, Changes and Follow.
//   - Several servers: Sync, Lead, LeadIn, IsShared and Cluster. On SQLite they behave as for a cluster of one.
//   - Upkeep: Health, Check, Position, Export and Integrity.
//   - Tags has the index of tags, Clock the uptime, and For, Destinations and Hidden the resources that are kept in memory.
//
// OpenReadOnly, Import, SalvageFile and Connect work without a Store. AgentOwner records which server owns each agent.
//
// # Writes
//
// Writes queue for one writer, which commits whatever has gathered in one synced transaction (commitBatch).
// A write is acknowledged, and visible to any reader, only once it is durable. Each write names the revision that it replaces,
// and may name other keys that must not have changed. A context can add fences, such as that this server still leads.
// All that is checked in the commit, and a mismatch fails that write alone.
//
// The bodies of encrypted resources are encrypted and decrypted by the caller's goroutine, outside the writer.
// Every version has a checksum, and a read verifies the part that it fetches.
//
// # Lists
//
// A list is read in short pages, each in a snapshot of its own (list). For a page at an older revision, each key that has changed
// since is followed back along its links, so page 100 costs what page 1 does. A list by label or field scans the index of keys,
// and reads only the bodies that match. When such lists follow one another, an index in memory spares the scan.
//
// # Compaction
//
// Compaction moves the watermark forward in small transactions, and deletes the rows that the changes it passes have superseded.
// Each key keeps the version that it had at the watermark. With nothing superseded it writes nothing.
// The age of history is measured in uptime, never by the wall clock.
//
// # Concurrency
//
// A Store is safe for concurrent use. Reads share a small pool, and no call returns while it holds a transaction.
// Several stores may share a PostgreSQL database. Their writers take turns, and any read sees all that has been acknowledged.
//
// # Packages
//
// The queries here are written once, against the interfaces in internal/backend, which internal/sqlite and internal/postgres
// implement. internal/tables describes the schema.
package sqlstore
