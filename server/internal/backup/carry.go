package backup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// carrier works out what a restore carries forward from the witnesses, so that it does not undo a revocation.
// What one witness knows is never cancelled by another that does not know it, so their order does not matter.
type carrier struct {
	backup *survey
	now    time.Time
	// revives is set if the backup is to be restored as it was saved.
	revives   bool
	witnesses []*survey
	// replaced is the witness that the restore replaces, if that is of the same cluster.
	replaced *survey
	// withdrawnIn has the witnesses that know a grant of the backup to have been taken away.
	withdrawnIn map[grant][]*survey

	// The outcome.
	dropped  sets.Set[sqlstore.Key]
	added    map[sqlstore.Key]sqlstore.Stored
	restores ledger.Restores
	uptime   time.Duration
	keys     credentials.Files
	report   Credentials
}

func newCarrier(backup *survey, keys credentials.Files, now time.Time) *carrier {
	c := &carrier{
		backup: backup, keys: keys, now: now, uptime: backup.uptime, withdrawnIn: map[grant][]*survey{},
		dropped: sets.New[sqlstore.Key](), added: map[sqlstore.Key]sqlstore.Stored{},
		restores: ledger.Restores{Gaps: slices.Clone(backup.restores.Gaps), RevivedAt: backup.restores.RevivedAt, Deleted: map[string]int64{}},
	}
	c.keepDeleted(backup)
	return c
}

// hear takes a witness. What is large in it is judged at once, and let go.
func (c *carrier) hear(w *survey) {
	const longestUptime = 100 * 365 * 24 * time.Hour // more than that is damage
	b := c.backup
	isSameDatabase := w.moment.Database == b.moment.Database
	if c.revives || isSameDatabase && w.moment.Revision < b.restores.RevivedAt && w.moment.Revision > 0 {
		return
	}
	w.noteFork(b)
	c.witnesses = append(c.witnesses, w)
	if isSameDatabase && w.uptime < longestUptime {
		c.uptime = max(c.uptime, w.uptime) // or the tokens that have expired since would be valid again
	}
	c.keepDeleted(w)
	for _, o := range b.all(storedAccounts, storedNodes, storedPods, storedSecrets) {
		if !o.isSpent && w.hasEnded(b, o) {
			c.restores.Deleted[o.reference()] = unsettled
		}
	}
	c.hearBindings(w)
	w.forget(storedBindings, storedClusterBindings, storedClusterRoles, storedPods, storedRoles, storedSecrets)
}

// unsettled stands for the uptime of the restored database, until all witnesses have been heard.
const unsettled = 1 << 62

// reference is how ledger.Restores names an object.
func (o *object) reference() string {
	return cmp.Or(string(o.uid), ledger.SecretReference(o.key.Namespace, o.key.Name))
}

// keepDeleted takes over what earlier restores have found to be deleted.
func (c *carrier) keepDeleted(from *survey) {
	for reference, uptime := range from.restores.Deleted {
		c.restores.Deleted[reference] = max(c.restores.Deleted[reference], uptime)
	}
}

// settle decides, once all witnesses have been heard. It returns the position of a database whose new revisions start at first.
func (c *carrier) settle(first int64, records iter.Seq2[*sqlstore.Stored, error]) (sqlstore.Position, error) {
	if c.revives {
		c.restores.RevivedAt = first
	}
	c.dropRevokedTokens()
	c.dropWithdrawnGrants()
	for _, w := range c.witnesses {
		c.carryRevocations(w)
		c.carryRemovedBoards(w)
	}
	if err := c.carryNewBoards(records); err != nil {
		return sqlstore.Position{}, err
	}
	c.chooseKeys()
	c.settleUptime()
	c.restores.Gaps = append(c.restores.Gaps, sqlstore.Gap{After: c.backup.moment.Revision, Before: first})
	c.dropped.Insert(ledger.RestoresKey())
	c.add(c.restores.Record())
	c.completeReport()
	return sqlstore.Position{Revision: first + int64(len(c.added)) - 1, Uptime: c.uptime}, nil
}

// settleUptime puts every ServiceAccount token of the past before the restore, and every later one after it.
func (c *carrier) settleUptime() {
	if len(c.restores.Deleted) > 0 {
		c.uptime = c.uptime.Truncate(time.Second) + time.Second
	}
	c.restores.UptimeSeconds = int64(c.uptime / time.Second)
	for _, o := range c.backup.all(storedAccounts) {
		if c.restores.Deleted[o.reference()] == unsettled {
			c.report.StayRevoked = append(c.report.StayRevoked, "the earlier tokens of the "+o.describe())
		}
	}
	for reference, uptime := range c.restores.Deleted {
		c.restores.Deleted[reference] = min(uptime, c.restores.UptimeSeconds)
	}
}

func (c *carrier) add(record sqlstore.Record) {
	c.added[record.Key] = sqlstore.Stored{Record: record, WrittenAt: c.uptime}
}

// has reports whether the restored database has a key, as things stand.
func (c *carrier) has(key sqlstore.Key) bool {
	_, isAdded := c.added[key]
	return isAdded || c.backup.objects[key] != nil && !c.dropped.Has(key)
}

func (c *carrier) dropRevokedTokens() {
	for _, o := range c.backup.all(storedTokens) {
		if o.token == nil || !c.backup.accepts(o) {
			continue
		}
		var isRevoked, isRemoved bool
		if o.token.Agent == nil {
			isRevoked = slices.ContainsFunc(c.witnesses, func(w *survey) bool { return w.hasEnded(c.backup, o) })
		} else if isRevoked, isRemoved = c.revokedBoard(c.backup, o); isRevoked {
			c.addBoard(o.token.SHA256, nodeKeyOf(o.token).Name)
		}
		if isRemoved {
			c.dropped.Insert(nodeKeyOf(o.token))
		}
		if isRevoked {
			c.dropped.Insert(o.key)
			c.report.StayRevoked = append(c.report.StayRevoked, "the "+o.describe())
		} else if o.token.Join != nil {
			c.carryUsedNames(o)
		}
	}
}

// carryRevocations adds the certificate revocations that the backup lacks, unless some state has seen them and lifted them.
func (c *carrier) carryRevocations(w *survey) {
	inForce := sets.New[string]()
	for _, r := range c.backup.revocations() {
		inForce.Insert(describeRevocation(r))
	}
	found, states := w.revocations(), append([]*survey{c.backup}, c.witnesses...)
	for _, o := range w.all(storedRevocations) {
		r := found[o]
		if r == nil {
			c.report.Unread = append(c.report.Unread, fmt.Sprintf("the certificate revocation %q in %s", o.key.Name, w.source))
			continue
		}
		what := describeRevocation(r)
		isLifted := slices.ContainsFunc(states, func(s *survey) bool { return s.hasSeen(w, o.revision) && s.hasLifted(o.key, r) })
		if isLifted || inForce.Has(what) || slices.Contains(c.report.StayRevoked, what) {
			continue
		}
		record := o.record.Record
		if c.has(o.key) { // the backup has one of this name, for other certificates
			r.UID = uuid.NewUUID()
			r.Name = "restored-" + string(r.UID)
			record.Name = r.Name
			record.Body, _ = json.Marshal(r) // it has just been decoded
		}
		c.add(record)
		c.report.StayRevoked = append(c.report.StayRevoked, what)
	}
}

// hasLifted reports whether this state certainly does not have a revocation under its key.
func (s *survey) hasLifted(key sqlstore.Key, r *resources.CertificateRevocation) bool {
	var own resources.CertificateRevocation
	o := s.objects[key]
	return s.lacks(key) || o != nil && o.record != nil && json.Unmarshal(o.record.Body, &own) == nil && own.Spec != r.Spec
}

// apply changes the records of the backup as settle has decided. What it adds takes the newest revisions.
func (c *carrier) apply(records iter.Seq2[*sqlstore.Stored, error], newest int64) iter.Seq2[*sqlstore.Stored, error] {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for r, err := range records {
			if (err != nil || !c.dropped.Has(r.Key)) && !yield(r, err) {
				return
			}
		}
		revision := newest
		for _, r := range c.added {
			r.Revision = revision
			revision--
			if !yield(&r, nil) {
				return
			}
		}
	}
}
