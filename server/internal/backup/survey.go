package backup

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
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// The store's names for the resources that credentials rest on.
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

func surveyedResources() []string {
	return []string{
		storedAccounts, storedBindings, storedClusterBindings, storedClusterRoles, storedNamespaces, storedNodes, storedPods,
		storedRevocations, storedRoles, storedSecrets, storedTokens, ledger.Boards, ledger.RestoresKey().Resource,
	}
}

// databaseKey is that of the object whose UID identifies a database. It is made at the first start, and a restore keeps it.
func databaseKey() sqlstore.Key {
	return sqlstore.Key{Resource: storedNamespaces, Name: metav1.NamespaceSystem}
}

// survey is what one state of a cluster, in a backup or a database, says about credentials.
type survey struct {
	// source names it for the user.
	source string
	moment ledger.Moment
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
	// ciphers open the Secrets, whose UIDs are encrypted too.
	ciphers []*sqlstore.Cipher
}

// object is what a survey keeps of a record. If that is damaged or encrypted, it has only its key and revision.
type object struct {
	key      sqlstore.Key
	revision int64
	uid      types.UID
	// isSpent is set if the object no longer makes a credential valid, although it exists.
	isSpent bool
	token   *resources.TokenSpec
	grants  []grant
	// record is kept of what a restore may carry forward.
	record *sqlstore.Stored
}

func newSurvey(source string, ciphers []*sqlstore.Cipher) *survey {
	return &survey{
		source: source, ciphers: ciphers, objects: map[sqlstore.Key]*object{}, boardTokens: map[string]*object{},
		incomplete: sets.New[string](), grants: sets.New[grant](),
	}
}

// add takes any record, and keeps what it needs.
func (s *survey) add(r *sqlstore.Stored) {
	if !slices.Contains(surveyedResources(), r.Resource) {
		return
	}
	o := &object{key: r.Key, revision: r.Revision}
	s.objects[r.Key] = o
	body := r.Decrypted(s.ciphers)
	var common struct {
		Metadata struct {
			UID               types.UID
			DeletionTimestamp *metav1.Time
		}
	}
	if json.Unmarshal(body, &common) != nil {
		return
	}
	// A Pod needs its token while it shuts down.
	o.uid, o.isSpent = common.Metadata.UID, common.Metadata.DeletionTimestamp != nil && r.Resource != storedPods
	switch r.Resource {
	case storedNamespaces:
		if r.Key == databaseKey() {
			s.moment.Database = o.uid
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
		o.record, o.grants = r, grantsIn(&r.Record)
		s.grants.Insert(o.grants...)
	}
}

func (s *survey) addToken(o *object, r *sqlstore.Stored) {
	var token resources.Token
	if json.Unmarshal(r.Body, &token) != nil {
		return
	}
	o.token, o.record, o.isSpent = &token.Spec, r, o.isSpent || token.Status.Expired
	if token.Spec.Agent != nil {
		s.boardTokens[token.Spec.SHA256] = o
	}
}

// all returns the objects of some resources, in order.
func (s *survey) all(resources ...string) (found []*object) {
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
func (s *survey) forget(resources ...string) {
	kept := map[sqlstore.Key]*object{}
	for key, o := range s.objects {
		if !slices.Contains(resources, key.Resource) {
			kept[key] = o
		}
	}
	s.objects = kept
	s.incomplete.Insert(resources...)
}

// hasSeen reports whether a revision of another state is part of this one's past.
func (s *survey) hasSeen(other *survey, revision int64) bool {
	return s.moment.Database == other.moment.Database && revision <= s.moment.Revision && !s.restores.Gaps.Has(revision)
}

// noteFork is for a database that has gone back in time without recording it, as under the first release. If it has an older
// version of an object than the backup, or lacks an entry of the ledger, then it has seen nothing of the backup from there on.
func (s *survey) noteFork(backup *survey) {
	first := backup.moment.Revision + 1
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
	s.restores.Gaps = append(s.restores.Gaps, sqlstore.Gap{After: first - 1, Before: backup.moment.Revision + 1})
}

// lacks reports whether there is certainly no object under a key.
func (s *survey) lacks(key sqlstore.Key) bool {
	return s.objects[key] == nil && !s.incomplete.Has(key.Resource)
}

// hasEnded reports whether this state knows that an object of another state has been deleted, or is spent.
// That an object is missing proves nothing by itself: this state may be older, or come from an older backup.
func (s *survey) hasEnded(other *survey, o *object) bool {
	switch own := s.objects[o.key]; {
	case own == nil:
		return s.lacks(o.key) && s.hasSeen(other, o.revision)
	case own.uid != "" && own.uid == o.uid:
		return own.isSpent
	case own.revision == o.revision || own.uid == "" && o.key.Resource != storedSecrets:
		return false
	}
	return s.hasSeen(other, o.revision) // a Secret that has been written, and cannot be read, may be a new one
}

func nodeKeyOf(token *resources.TokenSpec) sqlstore.Key {
	return sqlstore.Key{Resource: storedNodes, Name: access.NodeOf(&resources.Token{Spec: *token})}
}

func boardKey(hash string) sqlstore.Key { return sqlstore.Key{Resource: ledger.Boards, Name: hash} }

// hasRemovedNode reports whether the Node that an agent's token is bound to is certainly gone.
func (s *survey) hasRemovedNode(token *resources.TokenSpec) bool {
	node := s.objects[nodeKeyOf(token)]
	return s.lacks(nodeKeyOf(token)) || node != nil && node.uid != "" && (node.uid != token.Agent.NodeUID || node.isSpent)
}

// accepts reports whether a token of any state is valid in this one.
func (s *survey) accepts(o *object) bool {
	own := s.objects[o.key]
	if o.token.Agent != nil {
		own = s.boardTokens[o.token.SHA256] // a board that has come back has its token under another name
	}
	if own == nil || own.token == nil || own.token.SHA256 != o.token.SHA256 || own.isSpent {
		return false
	}
	return own.token.Agent == nil || !s.hasRemovedNode(own.token)
}

// hasRevokedBoard reports whether this state knows that the token of a board in another state is revoked, and its Node removed.
func (s *survey) hasRevokedBoard(other *survey, o *object) (isRevoked, isRemoved bool) {
	if own := s.boardTokens[o.token.SHA256]; own != nil {
		isRemoved = s.hasRemovedNode(own.token)
		return own.isSpent || isRemoved, isRemoved
	}
	if s.objects[boardKey(o.token.SHA256)] == nil && !s.hasSeen(other, o.revision) {
		return false, false
	}
	isRemoved = s.hasRemovedNode(o.token)
	return isRemoved || s.lacks(o.key), isRemoved
}

// revocations returns the certificate revocations that can be read.
func (s *survey) revocations() map[*object]*resources.CertificateRevocation {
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
	return r.Resource == storedNodes && r.Labels.Has(access.MarkPrefix+"agent")
}
