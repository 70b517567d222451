package server

import (
	"bytes"
	"context"
	"os"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
)

// adminInterval is the time between looks at the administrator's files. A look reads nothing from the disk, but wakes an idle server.
const adminInterval = 5 * time.Second

// adminFiles follows the administrator's token in the data directory or the datastore, and keeps the kubeconfig in step.
type adminFiles struct {
	*parts
	server *Server
	token  os.FileInfo // as it was when last read
	// isUnsaved is set while the disk refuses the kubeconfig.
	isUnsaved bool
}

// keepAdminFiles has the kubeconfig written when it returns, since whoever finds the server ready goes straight for that.
func (s *Server) keepAdminFiles(ctx context.Context, p *parts) {
	if p.dir == nil {
		return
	}
	files := &adminFiles{parts: p, server: s}
	files.saveKubeconfig()
	s.run(ctx, func(ctx context.Context) error {
		ticker := time.NewTicker(adminInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-ticker.C:
			case <-p.rotated:
			}
			if files.followToken() || files.isUnsaved || !p.dir.Has(datadir.Kubeconfig) {
				files.saveKubeconfig()
			}
		}
	})
}

// followToken keeps the token that it has while the file is missing or damaged.
func (f *adminFiles) followToken() (changed bool) {
	if f.shared != nil {
		changed, f.identity = f.identity != f.server.identity.Load(), f.server.identity.Load()
		return changed
	}
	info, err := os.Stat(f.dir.Path(datadir.AdminToken))
	if err != nil || f.token != nil && os.SameFile(info, f.token) && info.ModTime().Equal(f.token.ModTime()) && info.Size() == f.token.Size() {
		return false
	}
	f.token = info
	next, err := f.identity.WithTokenIn(f.dir)
	if err != nil {
		f.config.Logger.Warn("the administrator's token stays as it was", "error", err)
		return false
	}
	if bytes.Equal(next.AdminToken(), f.identity.AdminToken()) {
		return false
	}
	f.identity = next
	f.takeAdminToken(next.AdminToken())
	f.server.identity.Store(next)
	return true
}

// saveKubeconfig does not stop the start, because a server on a full disk is needed to make room.
func (f *adminFiles) saveKubeconfig() {
	var err error
	if f.shared != nil && !f.dir.Has(datadir.OnDatastore) {
		err = f.dir.Write(datadir.OnDatastore, nil)
	}
	if err == nil {
		err = f.identity.SaveKubeconfig(f.dir, f.server.url)
	}
	if err != nil && !f.isUnsaved {
		f.config.Logger.Warn("the kubeconfig could not be brought up to date; it will be tried again",
			"file", f.dir.Path(datadir.Kubeconfig), "server", f.server.url, "error", err)
	}
	f.isUnsaved = err != nil
}
