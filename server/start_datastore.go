package server

import (
	"context"
	"fmt"
	"sync"

	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/server/internal/storage"
	"github.com/coracle/coracle/sqlstore"
)

// startOnDatastore starts over whenever the database is down, since it can go down at any step.
func startOnDatastore(ctx context.Context, config Config, givenRanges datastore.Ranges) (s *Server, err error) {
	fileKeys, err := keyfile.Read(config.EncryptionKeyFile)
	if err != nil {
		return nil, fmt.Errorf("%w. Every server needs a copy of the same file; `openssl rand -base64 32` makes the first", err)
	}
	joinOptions := &datastore.JoinOptions{
		FileKeys: fileKeys, Ranges: givenRanges, DefaultRanges: config.serviceRanges(), ClusterWide: config.clusterWideSettings(),
	}
	err = storage.RetryWhileDown(ctx, config.Logger, config.OnDatastoreWait, func() (err error) {
		s, err = launch(ctx, &builder{config: config, joinOptions: joinOptions})
		return err
	})
	return s, err
}

func (b *builder) openOnDatastore(ctx context.Context) (*sqlstore.Store, error) {
	if b.config.DataDir != "" { // it gets only the kubeconfig
		if err := b.lockDataDir(); err != nil {
			return nil, err
		}
		if err := dbfile.RefuseCluster(b.dir); err != nil {
			return nil, err
		}
	}
	return storage.OpenOnDatastore(ctx, *b.joinOptions, b.storeOptions, b.adoptClusterSettings)
}

// adoptClusterSettings takes the cluster's identity, and its ranges for Services.
func (b *builder) adoptClusterSettings(member datastore.Member) (err error) {
	b.member = member
	b.config.ServiceClusterIPRanges = member.Ranges.ClusterIPs
	b.config.FirstNodePort, b.config.LastNodePort = member.Ranges.FirstNodePort, member.Ranges.LastNodePort
	if b.identity, err = member.Files.Identity(); err != nil {
		return err
	}
	if err := b.config.checkServiceRanges(); err != nil {
		return err
	}
	return b.buildCatalog()
}

// followClusterConfig lets each request see the administrator's newest token, and stops a server that can no longer follow the cluster.
func (b *builder) followClusterConfig(ctx context.Context) error {
	if b.joinOptions == nil {
		return nil
	}
	var failOnce sync.Once
	return b.store.Cluster().FollowConfig(ctx, func(clusterConfig sqlstore.ClusterConfig) error {
		identity, err := b.member.Follow(clusterConfig)
		if err != nil {
			failOnce.Do(func() { b.server.fail(err) })
			return err
		}
		b.server.admin.SetIdentity(identity)
		return nil
	})
}
