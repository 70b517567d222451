// Package backup saves and checks data directories and datastores, with or without a running server.
//
// [Save] and [Check] read the database file if no server has it open. Otherwise they ask that server,
// whose [Service] answers. A datastore is always read directly.
//
// The packages below this one have the other jobs: format is the file, schedule takes backups while a server runs,
// restore puts one back, and revocation keeps a restore from undoing a revocation.
//
// A Service is safe for concurrent use. It lets one job at a time read the whole database.
package backup
