// Package postgres is the store's back end on PostgreSQL, which several servers may share. Open returns a backend.Database,
// which is safe for concurrent use. Admin is for commands, and for a server that has yet to open its store.
//
// The tables and the queries are SQLite's, with text as bytea. dialect.go translates four phrases.
//
// # Writes
//
// Statements queue until an answer is needed, and then go to pgx as one pipeline (conn.go). A batch takes two round trips.
// The first takes an advisory lock, and reads every key and fence that the batch depends on. The comparisons are then made in memory,
// and the second sends the rows, a NOTIFY and the commit. Writes that came during the wait for the lock join the batch, at the cost
// of a third. The lock is held until the commit is visible, and a revision is the next after the newest in the log,
// so no reader can see one without all before it. A batch is never sent twice (transaction.go).
//
// # Catching up
//
// One query sums up the log past a server's head: which resources changed, and where (catchup.go). A notification runs it
// (listen.go), and so do a timer each second and every call to Sync. Calls that come together share one query (coordinator.go).
// The query also reads a stamp that changes with the cluster's keys and settings (config.go), and checks that the head's row
// is still there, which is how a running server notices that the database has gone back in time.
// ranges.go is about one that goes back while no server runs, and standby.go about commits that a failover could lose.
//
// # Leases and leaders
//
// Each server holds advisory locks on a connection that it uses every second, and that PostgreSQL ends after five seconds
// of silence (lease.go). One lock says that the server is there, and another makes it the leader. A server stops leading
// within four seconds of its last answer, and a successor waits a second before it starts. A server that was frozen cannot know
// that, so each write of a leader also checks in its commit that the lock is still held.
//
// The leader saves the uptime each second, and a server whose own is behind puts it forward.
package postgres
