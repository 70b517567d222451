// Package format reads and writes backup files. docs/backup.md describes the bytes.
// Every later release must read what this one writes.
//
// A backup is a [Header] and the records as the store has them, with Secrets still encrypted. They are compressed,
// and cut into blocks with checksums, so that a damaged file is told apart from one that is cut short.
//
// [Write] makes a backup from an export of a store. A [Reader] streams one, and holds a single record in memory.
// It is for one goroutine.
package format
