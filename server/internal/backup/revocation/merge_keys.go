package revocation

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/ledger"
)

// repairKeys returns the keys of a data directory, or nil. It makes up for a damaged CA with the backup's,
// and for a damaged token with the one in the kubeconfig.
func repairKeys(files, ofBackup credentials.Files) credentials.Files {
	tokens := append([][]byte{files[datadir.AdminToken]}, credentials.AdminTokensIn(files[datadir.Kubeconfig])...)
	for _, authority := range []credentials.Files{files, ofBackup} {
		for _, token := range tokens {
			repaired := maps.Clone(files)
			repaired[datadir.CACertificate], repaired[datadir.CAKey] = authority[datadir.CACertificate], authority[datadir.CAKey]
			repaired[datadir.AdminToken] = token
			if _, err := repaired.Identity(); err == nil {
				return repaired
			}
		}
	}
	return nil
}

// KeysHash identifies a CA together with an administrator's token.
func KeysHash(keys credentials.Files) string {
	hash := sha256.Sum256(slices.Concat(bytes.TrimSpace(keys[datadir.CAKey]), keys.AdminToken()))
	return hex.EncodeToString(hash[:])
}

// chooseKeys takes the newest CA and administrator's token. Keys are never used again once they have been replaced,
// so the newest are those that came into use last.
func (m *Merger) chooseKeys() {
	if m.backup.keys == nil {
		m.restores.KeysHash = KeysHash(m.keys) // these stand in for keys that were lost, so any others count as newer
		return
	}
	states := slices.DeleteFunc(append([]*state{m.backup}, m.others...), func(s *state) bool { return s.keys == nil })
	firstSeen := m.firstSeenKeys(states)
	newest := m.backup
	for _, s := range states {
		if first, isSeen := firstSeen[KeysHash(s.keys)]; isSeen && first.IsAfter(firstSeen[KeysHash(newest.keys)]) {
			newest = s
		}
	}
	asOf := firstSeen[KeysHash(newest.keys)]
	isUndecided := false
	if r := m.replaced; slices.Contains(states, r) {
		// Keys that are in use, and that no backup has, are the newest.
		// But beside a database that is behind, they may be those of an old copy.
		if _, isSeen := firstSeen[KeysHash(r.keys)]; !isSeen {
			isBehind := r.asOf.Revision < asOf.Revision || r.restores.Gaps.Has(asOf.Revision)
			isUndecided = isBehind && r.asOf.Database == asOf.Database && !r.isDamaged && !wasRotatedAfter(r.source, asOf.Clock)
			asOf = laterOf(asOf, r.asOf)
			if !isUndecided {
				newest = r
			}
		}
	}
	m.useKeys(newest.keys)
	if isUndecided {
		m.keys.RotateToken()
		m.report.HasNewAdminToken = true
	}
	m.restores.KeysHash = KeysHash(m.keys)
	m.restores.KeysAsOf = asOf
}

// firstSeenKeys returns the earliest time at which each set of keys is known to have been in use, by KeysHash.
// The keys of the replaced state do not count, since nothing says when they came into use.
func (m *Merger) firstSeenKeys(states []*state) map[string]ledger.Moment {
	firstSeen := map[string]ledger.Moment{}
	see := func(hash string, at ledger.Moment) {
		if first, isSeen := firstSeen[hash]; !isSeen || first.IsAfter(at) {
			firstSeen[hash] = at
		}
	}
	for _, s := range states {
		see(s.restores.KeysHash, s.restores.KeysAsOf) // keys are no newer for having been restored
		if s != m.replaced && s.restores.KeysHash != KeysHash(s.keys) {
			see(KeysHash(s.keys), s.asOf)
		}
	}
	return firstSeen
}

// wasRotatedAfter reports whether a data directory's token was replaced after a time, going by the times of its files.
// The CA must be older than that time, since a copy of the whole directory gives every file a new one.
func wasRotatedAfter(dataDir string, clock int64) bool {
	token, tokenErr := os.Stat(filepath.Join(dataDir, datadir.AdminToken))
	authority, authorityErr := os.Stat(filepath.Join(dataDir, datadir.CAKey))
	return tokenErr == nil && authorityErr == nil && authority.ModTime().UnixMicro() < clock && clock < token.ModTime().UnixMicro()
}

// laterOf returns a time that comes after a by every measure, and is not before b.
func laterOf(a, b ledger.Moment) ledger.Moment {
	if a.Database == b.Database {
		a.Revision = max(a.Revision, b.Revision)
	}
	a.Clock = max(a.Clock+1, b.Clock)
	return a
}

func (m *Merger) useKeys(newest credentials.Files) {
	m.keys = credentials.Files{}
	for _, name := range datadir.KeyFiles() {
		m.keys[name] = m.backup.keys[name]
	}
	if !hasSame(newest, m.keys, datadir.CAKey) {
		m.keys[datadir.CACertificate], m.keys[datadir.CAKey] = newest[datadir.CACertificate], newest[datadir.CAKey]
		m.addStaysRevoked("the CA in the backup, which has been replaced")
	}
	if !bytes.Equal(newest.AdminToken(), m.keys.AdminToken()) {
		m.keys[datadir.AdminToken] = newest.AdminToken()
		m.addStaysRevoked("the administrator's token in the backup, which has been rotated")
	}
}
