// Package manifest keeps the objects in a directory of YAML and JSON files applied, and removes those that leave it.
// docs/manifests.md describes what users see. [NewController] does that job, and [Read] reads manifests for other callers.
//
// # Rounds
//
// The controller has one key, and each reconcile is one round: scan the directory, work out the desired objects,
// look for drift, apply, prune and report. Objects are not keys of their own, because whether one may be pruned
// depends on the whole directory. Delays are counted in rounds, so that time in which the disk hangs
// is never taken for time in which nothing changed.
//
// Nothing is stored but a label and some annotations on each object, which say where it came from.
// A round in which nothing has changed writes nothing.
//
// # Concurrency
//
// An [Applier] is used by one goroutine at a time. The scan runs on another while the round waits for it,
// so that the server can stop even if the disk hangs.
package manifest
