package sqlstore

import (
	"context"
	"errors"
)

// The records of agents say which of the stores that share a database keeps each board. They are not in the log,
// and only a shared store has them. They change under the write lock, so never in the middle of a commit.

// ErrNotOwner is the outcome of a write about a board that this store does not keep.
var ErrNotOwner = errors.New("another server keeps the board")

// Agent is a board, by the UID and the name of its Node.
type Agent struct {
	UID, Name string
	// Ticket is that of its newest socket, or zero.
	Ticket int64
}

// AgentServer is a store that holds a lease, or keeps boards, or both.
type AgentServer struct {
	ID               int64
	Agents           int
	HasLease, IsSelf bool
}

// leaseHolders takes the schema's OID and the least id of a server.
const leaseHolders = `
	SELECT objid::bigint AS server FROM pg_locks
	WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND classid::integer = ?1 AND objid::integer >= ?2 AND objsubid = 2 AND granted`

// NextTicket returns a number above all that any store has returned.
func (v *AgentOwner) NextTicket(ctx context.Context) (ticket int64, err error) {
	s := v.store
	// Each wait for a standby that is down would tie up a session. A ticket is replicated with the first record that has it.
	const query = `SELECT nextval('agent_tickets'), set_config('synchronous_commit', 'local', true)`
	err = s.readers.use(ctx, func(db session) error { return db.row(query).Scan(&ticket) })
	return ticket, err
}

// Acquire makes this store the keeper of boards, and returns the UIDs of those that it got. It does not get one that is
// recorded with a later ticket, nor with no ticket one that is recorded at all. It may be repeated.
func (v *AgentOwner) Acquire(ctx context.Context, agents []Agent) (got map[string]bool, err error) {
	s := v.store
	const query = `
		INSERT INTO agents (server, ticket, uid, name) VALUES (?, ?, ?, ?)
		ON CONFLICT (uid) DO UPDATE SET (server, ticket, name) = (excluded.server, excluded.ticket, excluded.name)
		WHERE excluded.ticket >= greatest(agents.ticket, 1) RETURNING uid`
	got = map[string]bool{}
	if len(agents) == 0 {
		return got, nil
	}
	return got, s.writer.transact(ctx, func(db session) (err error) {
		for _, a := range agents {
			err = errors.Join(err, db.eventually(func(scanner) error {
				got[a.UID] = true
				return nil
			}, query, s.sharing.id, a.Ticket, a.UID, a.Name))
		}
		return err
	})
}

// AdoptFrom makes this store the keeper of another's boards, unless that holds its lease.
func (v *AgentOwner) AdoptFrom(ctx context.Context, from int64) error {
	s := v.store
	return s.writer.transact(ctx, func(db session) error {
		return db.send(`UPDATE agents SET server = ?3 WHERE server = ?4 AND ?4 NOT IN (`+leaseHolders+`)`,
			s.sharing.schema.Load(), int64(firstServerID), s.sharing.id, from)
	})
}

// Forget removes the record of a board whose Node has gone.
func (v *AgentOwner) Forget(ctx context.Context, uid string) error {
	s := v.store
	return s.writer.transact(ctx, func(db session) error { return db.send(`DELETE FROM agents WHERE uid = ?`, uid) })
}

// Agents returns the names of the boards by their UIDs: those that this store keeps, and the rest.
func (v *AgentOwner) Agents(ctx context.Context) (own, others map[string]string, err error) {
	s := v.store
	own, others = map[string]string{}, map[string]string{}
	return own, others, s.readers.use(ctx, func(db session) error {
		return db.each(func(row scanner) error {
			var uid, name string
			var isOwn bool
			err := row.Scan(&uid, &name, &isOwn)
			if isOwn {
				own[uid] = name
			} else {
				others[uid] = name
			}
			return err
		}, `SELECT uid, name, server = ? FROM agents`, s.sharing.id)
	})
}

// Servers returns them in no order.
func (v *AgentOwner) Servers(ctx context.Context) (keepers []AgentServer, err error) {
	s := v.store
	const query = `
		SELECT server, max(boards), bool_or(leased) FROM (
			SELECT server, count(*) AS boards, false AS leased FROM agents GROUP BY server
			UNION ALL SELECT server, 0, true FROM (` + leaseHolders + `) AS holders
		) AS keepers GROUP BY server`
	err = s.readers.use(ctx, func(db session) error {
		return db.each(func(row scanner) error {
			var k AgentServer
			err := row.Scan(&k.ID, &k.Agents, &k.HasLease)
			k.IsSelf = k.ID == s.sharing.id
			keepers = append(keepers, k)
			return err
		}, query, s.sharing.schema.Load(), int64(firstServerID))
	})
	return keepers, err
}

type keptBoards struct{}

// Fence returns a context whose writes are committed only while the store keeps these boards, and otherwise fail with
// ErrNotOwner. That is judged within the commit, however long the caller has been held up on the way there.
func (*AgentOwner) Fence(ctx context.Context, uids ...string) context.Context {
	return context.WithValue(ctx, keptBoards{}, uids)
}

func (s *Store) boardsOf(ctx context.Context) (uids []string) {
	if s.sharing != nil {
		uids, _ = ctx.Value(keptBoards{}).([]string)
	}
	return uids
}

func (s *Store) checkKeeper(db session, uids []string) (err error) {
	if len(uids) == 0 {
		return nil
	}
	kept := 0
	for _, uid := range uids {
		err = errors.Join(err, db.eventually(func(scanner) error {
			kept++
			return nil
		}, `SELECT 1 FROM agents WHERE uid = ? AND server = ?`, uid, s.sharing.id))
	}
	if err = errors.Join(err, db.link.flush()); err == nil && kept < len(uids) {
		return ErrNotOwner
	}
	return err
}
