package revocation

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// The store's names for the resources that credentials depend on.
const (
	storedAccounts        = "serviceaccounts"
	storedBindings        = "rolebindings." + rbacv1.GroupName
	storedClusterBindings = "clusterrolebindings." + rbacv1.GroupName
	storedClusterRoles    = "clusterroles." + rbacv1.GroupName
	storedNamespaces      = "namespaces"
	storedNodes           = "nodes"
	storedPods            = "pods"
	storedRevocations     = "certificaterevocations.coracle.internal"
	storedRoles           = "roles." + rbacv1.GroupName
	storedSecrets         = "secrets"
	storedTokens          = "tokens.coracle.internal"
)

func credentialResources() []string {
	return []string{
		storedAccounts, storedBindings, storedClusterBindings, storedClusterRoles, storedNamespaces, storedNodes, storedPods,
		storedRevocations, storedRoles, storedSecrets, storedTokens, ledger.Boards, ledger.RestoresKey().Resource,
	}
}

// state is what a cluster had in the way of credentials at one time, as read from a backup or a database.
type state struct {
	// source is the file or the directory, for messages.
	source string
	// asOf orders this state among the others.
	asOf   ledger.Moment
	uptime time.Duration
	// keys is nil if the state does not have the cluster's own.
	keys     credentials.Files
	restores ledger.Restores
	objects  map[sqlstore.Key]*object
	// incomplete has the resources in which an object that is missing may still exist.
	incomplete sets.Set[string]
	// isDamaged is set for a database that could not be read in full.
	isDamaged bool
	// boardTokens has the agents' tokens by their hashes.
	boardTokens map[string]*object
	// grants has those of all the bindings.
	grants sets.Set[grant]
	// ciphers decrypt the Secrets, whose UIDs are encrypted too.
	ciphers []*sqlstore.Cipher
}

// object is what a state keeps of a record. If that is damaged or encrypted, it has only its key and revision.
type object struct {
	key      sqlstore.Key
	revision int64
	uid      types.UID
	// isInvalid is set if the object no longer makes a credential valid, although it exists.
	isInvalid bool
	token     *resources.TokenSpec
	grants    []grant
	// record is kept only for the objects that a restore may merge.
	record *sqlstore.Stored
}

func newState(source string, ciphers []*sqlstore.Cipher) *state {
	return &state{
		source: source, ciphers: ciphers, objects: map[sqlstore.Key]*object{}, boardTokens: map[string]*object{},
		incomplete: sets.New[string](), grants: sets.New[grant](),
	}
}

// add takes any record, and keeps what it needs.
func (s *state) add(r *sqlstore.Stored) {
	if !slices.Contains(credentialResources(), r.Resource) {
		return
	}
	o := &object{key: r.Key, revision: r.Revision}
	s.objects[r.Key] = o
	body := r.Decrypted(s.ciphers)
	var decoded struct {
		Metadata struct {
			UID               types.UID
			DeletionTimestamp *metav1.Time
		}
	}
	if json.Unmarshal(body, &decoded) != nil {
		return
	}
	o.uid = decoded.Metadata.UID
	// A Pod needs its token while it shuts down.
	o.isInvalid = decoded.Metadata.DeletionTimestamp != nil && r.Resource != storedPods
	switch r.Resource {
	case storedNamespaces:
		if r.Key == format.DatabaseKey() {
			s.asOf.Database = o.uid
		}
	case storedTokens:
		s.addToken(o, r)
	case storedNodes, storedRevocations, ledger.Boards:
		o.record = r
	case ledger.RestoresKey().Resource:
		var stored ledger.Restores
		_ = json.Unmarshal(body, &stored) // without it, the state counts as one that was never restored
		stored.Gaps = append(stored.Gaps, s.restores.Gaps...)
		s.restores = stored
	case storedBindings, storedClusterBindings:
		o.record = r
		o.grants = grantsIn(&r.Record)
		s.grants.Insert(o.grants...)
	}
}

func (s *state) addToken(o *object, r *sqlstore.Stored) {
	var token resources.Token
	if json.Unmarshal(r.Body, &token) != nil {
		return
	}
	o.token = &token.Spec
	o.record = r
	o.isInvalid = o.isInvalid || token.Status.Expired
	if token.Spec.Agent != nil {
		s.boardTokens[token.Spec.SHA256] = o
	}
}

// all returns the objects of some resources, in order.
func (s *state) all(resources ...string) (found []*object) {
	for key, o := range s.objects {
		if slices.Contains(resources, key.Resource) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *object) int {
		return cmp.Or(cmp.Compare(a.key.Resource, b.key.Resource), cmp.Compare(a.key.Namespace, b.key.Namespace),
			cmp.Compare(a.key.Name, b.key.Name))
	})
	return found
}

// forget frees the objects of some resources.
func (s *state) forget(resources ...string) {
	kept := map[sqlstore.Key]*object{}
	for key, o := range s.objects {
		if !slices.Contains(resources, key.Resource) {
			kept[key] = o
		}
	}
	s.objects = kept
	s.incomplete.Insert(resources...)
}

// includes reports whether a revision of another state is part of this one's history.
func (s *state) includes(other *state, revision int64) bool {
	return s.asOf.Database == other.asOf.Database && revision <= s.asOf.Revision && !s.restores.Gaps.Has(revision)
}

// detectFork is for a database that has gone back in time without recording it, as under the first release. If it has an older
// version of an object than the backup, or lacks an entry of the ledger, then its history leaves the backup's at that revision.
func (s *state) detectFork(backup *state) {
	first := backup.asOf.Revision + 1
	for key, o := range backup.objects {
		if own := s.objects[key]; own != nil && own.uid != "" && own.uid == o.uid && own.revision < o.revision {
			first = min(first, o.revision)
		}
		if key.Resource != ledger.Boards || !s.lacks(key) {
			continue
		}
		first = min(first, o.revision)
		// An entry that names a join token was written by the join, right after the board's own token.
		var board ledger.Board
		if token := backup.boardTokens[key.Name]; token != nil && o.record != nil && json.Unmarshal(o.record.Body, &board) == nil &&
			board.JoinToken != "" {
			first = min(first, token.revision)
		}
	}
	s.restores.Gaps = append(s.restores.Gaps, sqlstore.Gap{After: first - 1, Before: backup.asOf.Revision + 1})
}

// lacks reports whether there is certainly no object under a key.
func (s *state) lacks(key sqlstore.Key) bool {
	return s.objects[key] == nil && !s.incomplete.Has(key.Resource)
}

// hasInvalidated reports whether this state knows that an object of another state has been deleted, or is no longer valid.
// That an object is missing proves nothing by itself: this state may be older, or come from an older backup.
func (s *state) hasInvalidated(other *state, o *object) bool {
	switch own := s.objects[o.key]; {
	case own == nil:
		return s.lacks(o.key) && s.includes(other, o.revision)
	case own.uid != "" && own.uid == o.uid:
		return own.isInvalid
	case own.revision == o.revision || own.uid == "" && o.key.Resource != storedSecrets:
		return false
	}
	return s.includes(other, o.revision) // a Secret that has been written, and cannot be read, may be a new one
}

func nodeKeyOf(token *resources.TokenSpec) sqlstore.Key {
	return sqlstore.Key{Resource: storedNodes, Name: access.NodeOf(&resources.Token{Spec: *token})}
}

func boardKey(hash string) sqlstore.Key { return sqlstore.Key{Resource: ledger.Boards, Name: hash} }

// hasRemovedNode reports whether the Node that an agent's token is bound to is certainly gone.
func (s *state) hasRemovedNode(token *resources.TokenSpec) bool {
	node := s.objects[nodeKeyOf(token)]
	return s.lacks(nodeKeyOf(token)) || node != nil && node.uid != "" && (node.uid != token.Agent.NodeUID || node.isInvalid)
}

// accepts reports whether a token of any state is valid in this one.
func (s *state) accepts(o *object) bool {
	own := s.objects[o.key]
	if o.token.Agent != nil {
		own = s.boardTokens[o.token.SHA256] // a board that has come back has its token under another name
	}
	if own == nil || own.token == nil || own.token.SHA256 != o.token.SHA256 || own.isInvalid {
		return false
	}
	return own.token.Agent == nil || !s.hasRemovedNode(own.token)
}

// hasRevokedBoard reports whether this state knows that the token of a board in another state is revoked, and its Node removed.
func (s *state) hasRevokedBoard(other *state, o *object) (isRevoked, isRemoved bool) {
	if own := s.boardTokens[o.token.SHA256]; own != nil {
		isRemoved = s.hasRemovedNode(own.token)
		return own.isInvalid || isRemoved, isRemoved
	}
	if s.objects[boardKey(o.token.SHA256)] == nil && !s.includes(other, o.revision) {
		return false, false
	}
	isRemoved = s.hasRemovedNode(o.token)
	return isRemoved || s.lacks(o.key), isRemoved
}

// revocations returns the certificate revocations that can be read.
func (s *state) revocations() map[*object]*resources.CertificateRevocation {
	found := map[*object]*resources.CertificateRevocation{}
	for _, o := range s.all(storedRevocations) {
		if r := new(resources.CertificateRevocation); o.record != nil && json.Unmarshal(o.record.Body, r) == nil {
			found[o] = r
		}
	}
	return found
}

// isBoard reports whether a record is the Node of a board.
func isBoard(r *sqlstore.Record) bool {
	return r.Resource == storedNodes && r.Labels.Has(resources.ServerKeyPrefix+"agent")
}
