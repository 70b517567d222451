// Package authn finds out who the caller of a request is, from a client certificate or a bearer token.
// A token is the administrator's, a named Token, or that of a ServiceAccount.
//
// # Freshness
//
// Token hashes, revocations and the UIDs of the objects that tokens are bound to come from the cache. So a request sees
// every change that was acknowledged before it, and otherwise reads no database. The tables of Pods, Nodes and Secrets
// are loaded only once a token that is bound to one has been used. A verified signature is remembered, but whether
// its credential is still valid is checked at each use.
//
// # Expiry
//
// A board's clock may be wrong, so a token has two deadlines: an uptime of the store, and a date. The uptime is final.
// The date makes up for time that was not counted, as while the server was off. It is not trusted over the uptime for a token
// that this process issued, since all of that token's time has been counted. The leader writes a corrected date to a Token's
// status, and whether the last plausible clock found it expired, so that later processes know.
//
// # Concurrency
//
// An Authenticator is safe for concurrent use. Users are shared, and must not be changed.
package authn

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// Options are an Authenticator's parts. All are required.
type Options struct {
	Runtime *reconcile.Runtime
	// AdminToken is the first one. See SetAdminToken.
	AdminToken []byte
	// ClientAuthorities are trusted to sign client certificates.
	ClientAuthorities []*x509.Certificate
	// SigningKey signs the tokens of ServiceAccounts.
	SigningKey func() (*ecdsa.PrivateKey, error)
}

// Authenticator checks credentials, and issues the tokens of ServiceAccounts.
type Authenticator struct {
	runtime           *reconcile.Runtime
	store             *sqlstore.Store
	clientAuthorities []*x509.Certificate
	signingKey        func() (*ecdsa.PrivateKey, error)
	process           processRun

	admin              atomic.Pointer[adminCredential]
	restores           atomic.Pointer[ledger.Restores]
	verified, rejected credentialCache

	tokens                                     *cache.Table[namedToken]
	tokensByHash                               *cache.Index[string, namedToken]
	revocations                                *cache.Table[revocation]
	revocationsByValue                         *cache.Index[revocation, revocation]
	accounts, namespaces, nodes, secrets, pods *cache.Table[types.UID]

	uptime      *uptimeSaver
	tokenStatus *reconcile.Controller[reconcile.Key]
}

// New returns an authenticator. It reads nothing until it is used.
func New(options Options) *Authenticator {
	rt, registry := options.Runtime, options.Runtime.Registry
	a := &Authenticator{
		runtime: rt, store: rt.Store, clientAuthorities: options.ClientAuthorities, signingKey: options.SigningKey,
		process:    newProcessRun(rt.Store.Uptime()),
		accounts:   uidTable[*corev1.ServiceAccount](registry, uidUnlessDeleted),
		namespaces: uidTable[*corev1.Namespace](registry, uidUnlessDeleted),
		nodes:      uidTable[*corev1.Node](registry, uidUnlessDeleted),
		secrets:    uidTable[*corev1.Secret](registry, uidUnlessDeleted),
		pods:       uidTable[*corev1.Pod](registry, uidOf), // a Pod needs its token while it shuts down
	}
	a.SetAdminToken(options.AdminToken)

	a.tokens = resources.NewTable(resources.NewClient[*resources.Token](registry), a.projectToken)
	a.tokensByHash = cache.NewIndex(a.tokens, func(t cache.Item[namedToken]) []string { return []string{t.Value.hash} })
	revocations := resources.Project(resources.NewClient[*resources.CertificateRevocation](registry), projectRevocation)
	revocations.Damaged = projectDamagedRevocation
	a.revocations = cache.NewTable(registry.Cache(), revocations)
	a.revocationsByValue = cache.NewIndex(a.revocations, func(r cache.Item[revocation]) []revocation { return []revocation{*r.Value} })

	a.uptime = newUptimeSaver(rt, a.process.startUptime)
	a.tokenStatus = newTokenStatusController(a)
	return a
}

// Run saves the uptime and updates the status of Tokens, until ctx ends.
func (a *Authenticator) Run(ctx context.Context) error {
	return reconcile.Group{a.uptime.controller, a.tokenStatus}.Run(ctx)
}

// Sources make a key due after each stored change that can make a credential invalid, or take a token's role away.
func (a *Authenticator) Sources() []reconcile.Source[reconcile.Singleton] {
	return []reconcile.Source[reconcile.Singleton]{
		reconcile.WatchAllLazily(a.tokens), reconcile.WatchAllLazily(a.revocations), reconcile.WatchAllLazily(a.accounts),
		reconcile.WatchAllLazily(a.namespaces), reconcile.WatchAllLazily(a.nodes), reconcile.WatchAllLazily(a.secrets),
		reconcile.WatchAllLazily(a.pods),
	}
}

// SigningKey returns the key that signs the tokens of ServiceAccounts.
func (a *Authenticator) SigningKey() (*ecdsa.PrivateKey, error) { return a.signingKey() }

func uidTable[O resources.Object](registry *resources.Registry, project func(*cache.Record) (*types.UID, error)) *cache.Table[types.UID] {
	all := resources.NewClient[O](registry).All("")
	return cache.NewTable(registry.Cache(), cache.Projection[types.UID]{Selection: all, Project: project})
}

func uidOf(record *cache.Record) (*types.UID, error) {
	metadata, err := resources.MetadataOf(&record.Record)
	if err != nil {
		return nil, err
	}
	return new(metadata.UID), nil
}

// uidUnlessDeleted leaves out an object once its deletion has begun, since a finalizer must not keep a credential valid.
func uidUnlessDeleted(record *cache.Record) (*types.UID, error) {
	metadata, err := resources.MetadataOf(&record.Record)
	if err != nil || metadata.DeletionTimestamp != nil {
		return nil, err
	}
	return new(metadata.UID), nil
}

// hasUID reports whether a table has the object with a UID, and not a later one of its name.
func hasUID(ctx context.Context, table *cache.Table[types.UID], key cache.Key, uid types.UID) (bool, error) {
	current, err := table.Get(ctx, key)
	return current != nil && *current == uid, err
}
