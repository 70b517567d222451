package revocation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// Merger works out how a backup must change so that restoring it undoes no revocation.
// Call the Add methods, then Decide, and then Apply, Keys and Report.
type Merger struct {
	backup        *state
	now           time.Time
	reviveRevoked bool
	// others are the other states of the cluster.
	others []*state
	// replaced is the state that the restore replaces, if that is of the same cluster.
	replaced *state
	// withdrawnIn has the states that know a grant of the backup to have been taken away.
	withdrawnIn map[grant][]*state

	// The outcome. A record that changes is both dropped and added.
	dropped  sets.Set[sqlstore.Key]
	added    map[sqlstore.Key]sqlstore.Stored
	restores ledger.Restores
	uptime   time.Duration
	keys     credentials.Files
	report   Report
}

// Options describe the backup that is being restored.
type Options struct {
	Path    string
	Header  *format.Header
	Records format.Records
	// Ciphers decrypt the Secrets. Without them, any Secret that has been written since the backup counts as a new one.
	Ciphers []*sqlstore.Cipher
	// ReviveRevoked has the other states ignored, so that the backup is restored as it was saved.
	ReviveRevoked bool
	Now           time.Time
}

// NewMerger reads the backup's records to the end, and returns their error if they have one.
func NewMerger(ctx context.Context, options Options) (*Merger, error) {
	backup := newBackupState(options.Path, options.Header, options.Ciphers)
	if err := backup.read(ctx, options.Header, options.Records); err != nil {
		return nil, err
	}
	m := &Merger{
		backup: backup, now: options.Now, reviveRevoked: options.ReviveRevoked, withdrawnIn: map[grant][]*state{},
		dropped: sets.New[sqlstore.Key](), added: map[sqlstore.Key]sqlstore.Stored{}, uptime: backup.uptime, keys: options.Header.Keys,
		restores: ledger.Restores{
			Gaps: slices.Clone(backup.restores.Gaps), RevivedAt: backup.restores.RevivedAt, Deleted: map[string]int64{},
		},
	}
	m.mergeDeleted(backup)
	return m, nil
}

// HighestRevision returns the highest revision that any of the other states has reached.
func (m *Merger) HighestRevision() (highest int64) {
	for _, other := range m.others {
		if other.asOf.Revision < format.MaxRevision/2 { // more than that is damage
			highest = max(highest, other.asOf.Revision)
		}
	}
	return highest
}

// Keys returns the CA and the administrator's token to restore.
func (m *Merger) Keys() credentials.Files { return m.keys }

// Report returns what to tell the user.
func (m *Merger) Report() Report { return m.report }

// addState takes another state of the cluster. The resources that can be large are compared at once, and then freed.
func (m *Merger) addState(other *state) {
	const maxUptime = 100 * 365 * 24 * time.Hour // more than that is damage
	backup := m.backup
	isSameDatabase := other.asOf.Database == backup.asOf.Database
	if m.reviveRevoked || isSameDatabase && other.asOf.Revision < backup.restores.RevivedAt && other.asOf.Revision > 0 {
		return
	}
	other.detectFork(backup)
	m.others = append(m.others, other)
	if isSameDatabase && other.uptime < maxUptime {
		m.uptime = max(m.uptime, other.uptime) // or the tokens that have expired since would be valid again
	}
	m.mergeDeleted(other)
	for _, o := range backup.all(storedAccounts, storedNodes, storedPods, storedSecrets) {
		if !o.isInvalid && other.hasInvalidated(backup, o) {
			m.restores.Deleted[o.reference()] = pendingUptime
		}
	}
	m.findWithdrawnGrants(other)
	other.forget(storedBindings, storedClusterBindings, storedClusterRoles, storedPods, storedRoles, storedSecrets)
}

// pendingUptime stands for the uptime of the restored database, which is known only once every state has been added.
const pendingUptime = 1 << 62

// reference is how ledger.Restores names an object.
func (o *object) reference() string {
	return cmp.Or(string(o.uid), ledger.SecretReference(o.key.Namespace, o.key.Name))
}

// mergeDeleted takes over what earlier restores have found to be deleted.
func (m *Merger) mergeDeleted(from *state) {
	for reference, uptime := range from.restores.Deleted {
		m.restores.Deleted[reference] = max(m.restores.Deleted[reference], uptime)
	}
}

// Decide works out the changes, once every state has been added. It may read the backup's records again.
// It returns the position of the restored database, whose new revisions start at first.
func (m *Merger) Decide(first int64, records format.Records) (sqlstore.Position, error) {
	if m.reviveRevoked {
		m.restores.RevivedAt = first
	}
	m.dropRevokedTokens()
	m.dropWithdrawnGrants()
	for _, other := range m.others {
		m.mergeCertificateRevocations(other)
		m.mergeRemovedBoards(other)
	}
	if err := m.mergeNewBoards(records); err != nil {
		return sqlstore.Position{}, err
	}
	m.chooseKeys()
	m.decideUptime()
	m.restores.Gaps = append(m.restores.Gaps, sqlstore.Gap{After: m.backup.asOf.Revision, Before: first})
	m.dropped.Insert(ledger.RestoresKey())
	m.add(m.restores.Record())
	m.completeReport()
	return sqlstore.Position{Revision: first + int64(len(m.added)) - 1, Uptime: m.uptime}, nil
}

// decideUptime rounds the uptime up to the next second if any tokens are to be refused. Every ServiceAccount token
// of the past was then issued before the restore, and every later one after it.
func (m *Merger) decideUptime() {
	if len(m.restores.Deleted) > 0 {
		m.uptime = m.uptime.Truncate(time.Second) + time.Second
	}
	m.restores.UptimeSeconds = int64(m.uptime / time.Second)
	for _, o := range m.backup.all(storedAccounts) {
		if m.restores.Deleted[o.reference()] == pendingUptime {
			m.addStaysRevoked("the earlier tokens of the " + o.describe())
		}
	}
	for reference, uptime := range m.restores.Deleted {
		m.restores.Deleted[reference] = min(uptime, m.restores.UptimeSeconds)
	}
}

func (m *Merger) add(record sqlstore.Record) {
	m.added[record.Key] = sqlstore.Stored{Record: record, WrittenAt: m.uptime}
}

// has reports whether the restored database has a key, as things stand.
func (m *Merger) has(key sqlstore.Key) bool {
	_, isAdded := m.added[key]
	return isAdded || m.backup.objects[key] != nil && !m.dropped.Has(key)
}

func (m *Merger) dropRevokedTokens() {
	for _, o := range m.backup.all(storedTokens) {
		if o.token == nil || !m.backup.accepts(o) {
			continue
		}
		var isRevoked, isRemoved bool
		if o.token.Agent == nil {
			isRevoked = slices.ContainsFunc(m.others, func(other *state) bool { return other.hasInvalidated(m.backup, o) })
		} else {
			isRevoked, isRemoved = m.revokedBoard(m.backup, o)
		}
		if isRevoked && o.token.Agent != nil {
			m.addBoard(o.token.SHA256, nodeKeyOf(o.token).Name)
		}
		if isRemoved {
			m.dropped.Insert(nodeKeyOf(o.token))
		}
		if isRevoked {
			m.dropped.Insert(o.key)
			m.addStaysRevoked("the " + o.describe())
		} else if o.token.Join != nil {
			m.mergeUsedNames(o)
		}
	}
}

// mergeCertificateRevocations adds the certificate revocations that the backup lacks, unless some state has had them and lifted them.
func (m *Merger) mergeCertificateRevocations(other *state) {
	inForce := sets.New[string]()
	for _, r := range m.backup.revocations() {
		inForce.Insert(describeRevocation(r))
	}
	found := other.revocations()
	states := append([]*state{m.backup}, m.others...)
	for _, o := range other.all(storedRevocations) {
		r := found[o]
		if r == nil {
			m.addUnread(fmt.Sprintf("the certificate revocation %q in %s", o.key.Name, other.source))
			continue
		}
		what := describeRevocation(r)
		isLifted := slices.ContainsFunc(states, func(s *state) bool { return s.includes(other, o.revision) && s.hasLifted(o.key, r) })
		if isLifted || inForce.Has(what) || slices.Contains(m.report.StayRevoked, what) {
			continue
		}
		record := o.record.Record
		if m.has(o.key) { // the backup has one of this name, for other certificates
			r.UID = uuid.NewUUID()
			r.Name = "restored-" + string(r.UID)
			record.Name = r.Name
			record.Body, _ = json.Marshal(r) // it has just been decoded
		}
		m.add(record)
		m.addStaysRevoked(what)
	}
}

// hasLifted reports whether this state certainly does not have a revocation under its key.
func (s *state) hasLifted(key sqlstore.Key, r *resources.CertificateRevocation) bool {
	var own resources.CertificateRevocation
	o := s.objects[key]
	return s.lacks(key) || o != nil && o.record != nil && json.Unmarshal(o.record.Body, &own) == nil && own.Spec != r.Spec
}

// Apply changes the records of the backup as Decide has worked out. What it adds takes the newest revisions.
func (m *Merger) Apply(records format.Records, newest int64) format.Records {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for r, err := range records {
			if (err != nil || !m.dropped.Has(r.Key)) && !yield(r, err) {
				return
			}
		}
		revision := newest
		for _, r := range m.added {
			r.Revision = revision
			revision--
			if !yield(&r, nil) {
				return
			}
		}
	}
}
