// Package fleet is the server's side of the agents. It treats their open sockets as heartbeats, and writes their
// Nodes and Endpoints when, and only when, those differ from what the boards report. Package join lets boards in.
//
// Make a Fleet with New, route the agents' websocket to Accept, and call Run once the server listens.
//
// # Liveness
//
// An agent sends its whole state on its socket, and answers a ping at each third of the grace period. Reports and pongs
// change only memory, so a stalled disk delays the writes but never makes a board count as lost. A board is lost after
// four fifths of the period in silence, which leaves the last fifth for the write. Silence is counted in ticks, so a
// pause of the server adds almost none. The ticks stop when every board is lost.
//
// After a start or a long pause a board is pending: what is stored about it is left as it is for at least
// seven seconds, and for as long as other boards keep reconnecting with no gap of half the period.
//
// # Writes
//
// Two controllers write, one for Nodes and one for Endpoints. A key is due after a report, a change of liveness or
// a change to the stored object. Their cache tables are loaded only while there are boards, so a server without boards
// pays nothing for writes of Nodes and Endpoints. An Endpoints object is not written again for 0.25 to 1.5 seconds,
// depending on its size, so boards that arrive together share writes.
//
// # Several servers
//
// On a shared database each board has one owner: the server that it last reported to, or one that has adopted it.
// The owner does all the above for it, and the other servers leave its Node and its addresses as they are stored.
// A server acquires a board at the first report on a socket, in batches. Each socket draws a ticket before its upgrade,
// and a record never goes back to an older ticket. A write for a board is fenced: it is committed only if the record,
// read under the write lock, still names the writer. So a server that wakes from a freeze can write nothing stale.
//
// Each server counts the records and the leases once a second. It adopts the boards of a server that has had no lease
// three times in a row. Those are pending as after a start, but for a whole grace period and at least ten seconds.
// A server that has not renewed its own lease for five seconds closes its agents' sockets, and counts no board as lost.
//
// # Limits on a board
//
// These are the figures at the default grace period. Package authz limits what an agent writes through the API.
//
//	32 KiB in a message                               close code 1009
//	200 messages, then ten a second                   close code 1013
//	64 labels, addresses, amounts and services, each  the rest are left out, and the agent is told
//	20 changed reports, then one in 5 s               the newest is deferred
//
// # Concurrency
//
// A Fleet is safe for concurrent use. The state of all boards is under one lock, which is never held across the disk or the network.
package fleet
