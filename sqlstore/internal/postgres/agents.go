package postgres

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// ErrNotOwner is the outcome of a write about an agent that this server does not own.
const ErrNotOwner backend.FenceError = "another server keeps the board"

// AgentOwner is one server's access to the agents table, which says which server owns each agent. That table is not in the log
// or in backups. It changes only under the write lock, so never in the middle of a commit. It is safe for concurrent use.
type AgentOwner struct{ db *Database }

// NewAgentOwner acts for the server that has db open.
func NewAgentOwner(db *Database) *AgentOwner { return &AgentOwner{db} }

// Agent is named by the UID and the name of its Node.
type Agent struct {
	UID, Name string
	// Ticket is that of its newest socket, or zero.
	Ticket int64
}

// AgentServer is a server that holds a lease, or owns agents, or both.
type AgentServer struct {
	ID               int64
	Agents           int
	HasLease, IsSelf bool
}

// leaseHolders takes the schema's OID and minServerID.
const leaseHolders = `SELECT objid::bigint AS server FROM pg_locks WHERE ` + ownLocks + ` AND objid::integer >= ?2 AND granted`

func (o *AgentOwner) serverID() int64 { return o.db.coordinator.serverID }

// HasLease reports whether this server has renewed its lease within the time that one lasts. It does not ask the database.
func (o *AgentOwner) HasLease() bool { return o.db.coordinator.lease.isHeld() }

// NextTicket returns a number above all that any server has got. Tickets put an agent's sockets in order.
func (o *AgentOwner) NextTicket(ctx context.Context) (ticket int64, err error) {
	// Each wait for a standby that is down would tie up a session. A ticket is replicated with the first row that has it.
	const query = `SELECT nextval('agent_tickets'), set_config('synchronous_commit', 'local', true)`
	err = o.db.readers.Use(ctx, func(db backend.Conn) error { return db.Row(query).Scan(&ticket) })
	return ticket, err
}

// Acquire makes this server the owner of agents, and returns the UIDs of those that it got. It does not get one that is
// recorded with a later ticket. Without a ticket it gets only one that is not recorded at all. It may be repeated.
func (o *AgentOwner) Acquire(ctx context.Context, agents []Agent) (acquired map[string]bool, err error) {
	const query = `
		INSERT INTO agents (server, ticket, uid, name) VALUES (?, ?, ?, ?)
		ON CONFLICT (uid) DO UPDATE SET (server, ticket, name) = (excluded.server, excluded.ticket, excluded.name)
		WHERE excluded.ticket >= greatest(agents.ticket, 1) RETURNING uid`
	acquired = map[string]bool{}
	if len(agents) == 0 {
		return acquired, nil
	}
	err = o.db.writer.Transact(ctx, func(db backend.Conn) error {
		for _, a := range agents {
			ownConn(db).enqueue(func(backend.Row) error {
				acquired[a.UID] = true
				return nil
			}, query, o.serverID(), a.Ticket, a.UID, a.Name)
		}
		return nil
	})
	return acquired, err
}

// AdoptFrom makes this server the owner of another's agents. It does nothing if that one holds its lease.
func (o *AgentOwner) AdoptFrom(ctx context.Context, server int64) error {
	const statement = `UPDATE agents SET server = ?3 WHERE server = ?4 AND ?4 NOT IN (` + leaseHolders + `)`
	return o.db.writer.Transact(ctx, func(db backend.Conn) error {
		return db.Queue(statement, o.db.client.schema.Load(), int64(minServerID), o.serverID(), server)
	})
}

// Forget removes the record of an agent whose Node has gone, whoever owns it.
func (o *AgentOwner) Forget(ctx context.Context, uid string) error {
	return o.db.writer.Transact(ctx, func(db backend.Conn) error { return db.Queue(`DELETE FROM agents WHERE uid = ?`, uid) })
}

// Agents returns the names of the agents by their UIDs: those that this server owns, and the rest.
func (o *AgentOwner) Agents(ctx context.Context) (own, others map[string]string, err error) {
	own, others = map[string]string{}, map[string]string{}
	err = o.db.readers.Use(ctx, func(db backend.Conn) error {
		return db.Each(func(row backend.Row) error {
			var uid, name string
			var isOwn bool
			err := row.Scan(&uid, &name, &isOwn)
			if isOwn {
				own[uid] = name
			} else {
				others[uid] = name
			}
			return err
		}, `SELECT uid, name, server = ? FROM agents`, o.serverID())
	})
	return own, others, err
}

// Servers returns the servers in no order.
func (o *AgentOwner) Servers(ctx context.Context) (servers []AgentServer, err error) {
	const query = `
		SELECT server, max(owned), bool_or(leased) FROM (
			SELECT server, count(*) AS owned, false AS leased FROM agents GROUP BY server
			UNION ALL SELECT server, 0, true FROM (` + leaseHolders + `) AS holders
		) AS servers GROUP BY server`
	err = o.db.readers.Use(ctx, func(db backend.Conn) error {
		return db.Each(func(row backend.Row) error {
			var s AgentServer
			err := row.Scan(&s.ID, &s.Agents, &s.HasLease)
			s.IsSelf = s.ID == o.serverID()
			servers = append(servers, s)
			return err
		}, query, o.db.client.schema.Load(), int64(minServerID))
	})
	return servers, err
}

// Fence returns a context whose writes are committed only while this server owns all these agents, and otherwise fail with
// ErrNotOwner. On a nil AgentOwner, which stands for a server that shares its database with no other, it returns ctx.
func (o *AgentOwner) Fence(ctx context.Context, uids ...string) context.Context {
	if o == nil {
		return ctx
	}
	fence := &backend.Fence{Err: ErrNotOwner, Query: `SELECT WHERE NOT EXISTS (SELECT FROM agents WHERE uid = ? AND server = ?)`}
	for _, uid := range uids {
		fence.Args = append(fence.Args, []any{uid, o.serverID()})
	}
	return backend.WithFence(ctx, fence)
}
