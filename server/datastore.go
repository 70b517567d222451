package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// sharedParts are those that only a server on a datastore has.
type sharedParts struct {
	applicant datastore.Applicant
	member    datastore.Member
}

func (c *Config) checkForDatastore(defaults *Config) error {
	switch {
	case c.Datastore == "":
		return nil
	case len(c.InMemoryResources) > 0 || c.InMemoryBytes != 0 && c.InMemoryBytes != defaults.InMemoryBytes:
		return errors.New("--in-memory and --in-memory-size do not go with --datastore: the other servers could not see what one keeps in its memory")
	case c.MaxDatabaseBytes != 0:
		return errors.New("--max-db-size does not go with --datastore: PostgreSQL looks after its own disk")
	}
	return nil
}

func (c *Config) ranges() datastore.Ranges {
	return datastore.Ranges{ClusterIPs: c.ServiceClusterIPRanges, FirstNodePort: c.FirstNodePort, LastNodePort: c.LastNodePort}
}

// alike has the settings in which a difference makes the cluster behave by which server leads, or which is asked.
func (c *Config) alike() map[string]string {
	var switches []string
	for _, name := range slices.Sorted(maps.Keys(c.RuntimeConfig)) {
		switches = append(switches, fmt.Sprint(name, "=", c.RuntimeConfig[name]))
	}
	return map[string]string{
		"disable-controllers": fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(c.DisabledControllers)))),
		"runtime-config":      fmt.Sprint(switches),
		"event-ttl":           c.EventTTL.String(),
		"history-age":         c.HistoryAge.String(),
		"history-size":        fmt.Sprint(c.HistoryBytes),
		"node-grace-period":   c.NodeGracePeriod.String(),
	}
}

// startOnDatastore starts over whenever the database is down, since it can go at any step.
func startOnDatastore(ctx context.Context, config Config, given datastore.Ranges) (*Server, error) {
	const pause, reminder = 500 * time.Millisecond, time.Minute
	fileKeys, err := keyfile.Read(config.EncryptionKeyFile)
	if err != nil {
		return nil, fmt.Errorf("%w. Every server needs a copy of the same file; `openssl rand -base64 32` makes the first", err)
	}
	applicant := datastore.Applicant{FileKeys: fileKeys, Ranges: given, DefaultRanges: config.ranges(), Alike: config.alike()}
	for warned := (time.Time{}); ; {
		s, err := launch(ctx, &parts{config: new(config), shared: &sharedParts{applicant: applicant}})
		if ctx.Err() != nil || !errors.Is(err, sqlstore.ErrUnavailable) && !errors.Is(err, sqlstore.ErrUnknownOutcome) {
			return s, err
		}
		if config.OnDatastoreWait != nil {
			config.OnDatastoreWait(err)
		}
		if time.Since(warned) > reminder {
			config.Logger.Warn("waiting for the datastore", "error", err)
			warned = time.Now()
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

// joinDatastore opens the store with the cluster's keys.
func (s *Server) joinDatastore(ctx context.Context, p *parts) (*sqlstore.Store, error) {
	if err := s.claimForKubeconfig(p); err != nil {
		return nil, err
	}
	db, err := sqlstore.Connect(ctx, p.config.Datastore)
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }() // whatever was written has been committed
	member, err := p.shared.applicant.Join(ctx, db)
	if err == nil {
		err = p.takeMembership(member)
	}
	if err != nil {
		return nil, fmt.Errorf("datastore %s: %w", db, err)
	}
	p.storage.URL = p.config.Datastore
	p.storage.Encryption = sqlstore.Encryption{Resources: datastore.Encrypted(), Ciphers: []*sqlstore.Cipher{member.Data}}
	return sqlstore.Open(ctx, p.storage)
}

func (s *Server) claimForKubeconfig(p *parts) (err error) {
	if p.config.DataDir == "" {
		return nil
	}
	if p.dir, err = datadir.Lock(p.config.DataDir); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, p.dir.Unlock)
	return dbfile.RefuseCluster(p.dir)
}

func (p *parts) takeMembership(member datastore.Member) (err error) {
	config := p.config
	if member.IsRewrapped {
		config.Logger.Info("the stored keys are now wrapped under this key; each server needs it at its next start, and backups do not hold it",
			"key", p.shared.applicant.FileKeys.ExternalPath)
	}
	for _, setting := range member.Differences {
		config.Logger.Warn("this server is set unlike one that is running; give them all the same", "setting", setting.Name, "here", setting.Here, "there", setting.There)
	}
	p.shared.member = member
	config.ServiceClusterIPRanges, config.FirstNodePort, config.LastNodePort = member.Ranges.ClusterIPs, member.Ranges.FirstNodePort, member.Ranges.LastNodePort
	if p.identity, err = member.Files.Identity(); err != nil {
		return err
	}
	if err := config.checkServiceRanges(); err != nil {
		return err
	}
	return p.buildCatalog()
}

// followDatastore has each request see the administrator's newest token, and stops a server that the cluster has left behind.
func (s *Server) followDatastore(ctx context.Context, p *parts) error {
	if p.shared == nil {
		return nil
	}
	p.rotated = make(chan struct{}, 1)
	var leave sync.Once
	return p.store.FollowClusterConfig(ctx, func(common sqlstore.ClusterConfig) error {
		next, err := p.shared.member.Follow(common)
		if err != nil {
			leave.Do(func() { s.fail(err) })
		} else if !bytes.Equal(next.AdminToken(), s.identity.Load().AdminToken()) {
			p.takeAdminToken(next.AdminToken())
			s.identity.Store(next)
			select {
			case p.rotated <- struct{}{}:
			default:
			}
		}
		return err
	})
}
