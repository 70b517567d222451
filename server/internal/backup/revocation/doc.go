// Package revocation keeps a restore from making revoked credentials valid again.
//
// # Merging
//
// A backup holds the tokens, boards and bindings that were valid when it was taken. Other states of the same cluster may know
// that some have been revoked since: the data that the restore replaces, what earlier restores have replaced, and other backups.
// A [Merger] reads the credentials of each such state, decides what to drop from the backup and what to add,
// and applies that to the backup's records. What one state knows is never cancelled by another that does not know it,
// so the order in which they are added does not matter.
//
// That a state lacks an object proves a revocation only if the state's history includes the revision that made the object.
// A state that is older, or was restored from an older backup, or could be read only in part, revokes nothing by lacking it.
//
// # Following the log
//
// A revocation survives the loss of the disk only once it is in a backup. A [Log] tells the schedule when there has been one.
//
// # Concurrency
//
// A Merger is for one goroutine. A Log is safe for concurrent use.
package revocation
