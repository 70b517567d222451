package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/ledger"
)

// mendKeys returns the keys of a data directory, or nil. It makes up for a damaged CA with the backup's,
// and for a damaged token with the one in the kubeconfig.
func mendKeys(files, ofBackup credentials.Files) credentials.Files {
	var kubeconfig struct {
		Users []struct {
			Name string
			User struct{ Token string }
		}
	}
	_ = yaml.Unmarshal(files[datadir.Kubeconfig], &kubeconfig) // a damaged one has no token
	tokens := [][]byte{files[datadir.AdminToken]}
	for _, user := range kubeconfig.Users {
		if user.Name == "coracle-admin" {
			tokens = append(tokens, []byte(user.User.Token))
		}
	}
	for _, authority := range []credentials.Files{files, ofBackup} {
		for _, token := range tokens {
			mended := maps.Clone(files)
			mended[datadir.CACertificate], mended[datadir.CAKey] = authority[datadir.CACertificate], authority[datadir.CAKey]
			mended[datadir.AdminToken] = token
			if _, err := mended.Identity(); err == nil {
				return mended
			}
		}
	}
	return nil
}

func adminTokenIn(keys credentials.Files) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(keys[datadir.AdminToken], []byte("\ufeff")))
}

// keysHash identifies a CA together with an administrator's token.
func keysHash(keys credentials.Files) string {
	hash := sha256.Sum256(slices.Concat(bytes.TrimSpace(keys[datadir.CAKey]), adminTokenIn(keys)))
	return hex.EncodeToString(hash[:])
}

// chooseKeys takes the newest CA and administrator's token. Keys are never used again once they have been replaced,
// so the newest are those that turned up last.
func (c *carrier) chooseKeys() {
	if c.backup.keys == nil {
		c.restores.KeysHash = keysHash(c.keys) // these stand in for keys that were lost, so any others count as newer
		return
	}
	states := slices.DeleteFunc(append([]*survey{c.backup}, c.witnesses...), func(s *survey) bool { return s.keys == nil })
	firstSeen := map[string]ledger.Moment{}
	see := func(hash string, at ledger.Moment) {
		if first, isSeen := firstSeen[hash]; !isSeen || first.IsAfter(at) {
			firstSeen[hash] = at
		}
	}
	for _, s := range states {
		see(s.restores.KeysHash, s.restores.KeysAsOf) // keys are no newer for having been restored
		if s != c.replaced && s.restores.KeysHash != keysHash(s.keys) {
			see(keysHash(s.keys), s.moment)
		}
	}
	newest := c.backup
	for _, s := range states {
		if first, isSeen := firstSeen[keysHash(s.keys)]; isSeen && first.IsAfter(firstSeen[keysHash(newest.keys)]) {
			newest = s
		}
	}
	asOf, isUndecided := firstSeen[keysHash(newest.keys)], false
	if r := c.replaced; slices.Contains(states, r) {
		// Keys that are in use, and that no backup has, are the newest. But beside a database that is behind, they may be those of an old copy.
		if _, isSeen := firstSeen[keysHash(r.keys)]; !isSeen {
			isBehind := r.moment.Revision < asOf.Revision || r.restores.Gaps.Has(asOf.Revision)
			isUndecided = isBehind && r.moment.Database == asOf.Database && !r.isDamaged && !wasRotatedAfter(r.source, asOf.Clock)
			if asOf = laterOf(asOf, r.moment); !isUndecided {
				newest = r
			}
		}
	}
	c.takeKeys(newest.keys)
	if isUndecided {
		c.keys.RotateToken()
		c.report.HasNewAdminToken = true
	}
	c.restores.KeysHash, c.restores.KeysAsOf = keysHash(c.keys), asOf
}

// wasRotatedAfter goes by the times of a data directory's files. A copy of the whole directory gives the CA a new time too.
func wasRotatedAfter(dataDir string, clock int64) bool {
	token, tokenErr := os.Stat(filepath.Join(dataDir, datadir.AdminToken))
	authority, authorityErr := os.Stat(filepath.Join(dataDir, datadir.CAKey))
	return tokenErr == nil && authorityErr == nil && authority.ModTime().UnixMicro() < clock && clock < token.ModTime().UnixMicro()
}

// laterOf returns a moment that comes after a by every measure, and is not before b.
func laterOf(a, b ledger.Moment) ledger.Moment {
	if a.Database == b.Database {
		a.Revision = max(a.Revision, b.Revision)
	}
	a.Clock = max(a.Clock+1, b.Clock)
	return a
}

func (c *carrier) takeKeys(newest credentials.Files) {
	c.keys = credentials.Files{}
	for _, name := range datadir.KeyFiles() {
		c.keys[name] = c.backup.keys[name]
	}
	if !hasSame(newest, c.keys, datadir.CAKey) {
		c.keys[datadir.CACertificate], c.keys[datadir.CAKey] = newest[datadir.CACertificate], newest[datadir.CAKey]
		c.report.StayRevoked = append(c.report.StayRevoked, "the CA in the backup, which has been replaced")
	}
	if !bytes.Equal(adminTokenIn(newest), adminTokenIn(c.keys)) {
		c.keys[datadir.AdminToken] = adminTokenIn(newest)
		c.report.StayRevoked = append(c.report.StayRevoked, "the administrator's token in the backup, which has been rotated")
	}
}
