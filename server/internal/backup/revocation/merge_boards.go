package revocation

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// revokedBoard asks every other state about the token of a board in some state.
func (m *Merger) revokedBoard(in *state, token *object) (isRevoked, isRemoved bool) {
	for _, other := range m.others {
		revoked, removed := other.hasRevokedBoard(in, token)
		isRevoked, isRemoved = isRevoked || revoked, isRemoved || removed
	}
	return isRevoked, isRemoved
}

// addBoard puts a board in the ledger. Without a valid token beside it, that tells its agent that it is revoked.
func (m *Merger) addBoard(hash, name string) {
	if !m.has(boardKey(hash)) {
		m.add(ledger.Board{Name: name}.Record(hash))
	}
}

// mergeRemovedBoards is for those that joined after the backup. Unless the ledger has them, their join token would let them back in.
func (m *Merger) mergeRemovedBoards(other *state) {
	hasAllTokens := !other.incomplete.Has(storedTokens) &&
		!slices.ContainsFunc(other.all(storedTokens), func(o *object) bool { return o.token == nil })
	for _, o := range other.all(ledger.Boards) {
		token := other.boardTokens[o.key.Name]
		isRevoked := token == nil && hasAllTokens || token != nil && !other.accepts(token)
		if isRevoked && !m.has(o.key) {
			var board ledger.Board
			if o.record != nil {
				_ = json.Unmarshal(o.record.Body, &board) // the key is what counts
			}
			m.add(board.Record(o.key.Name))
		}
	}
}

// newBoard has joined since the backup, and has not been removed.
type newBoard struct {
	hash string
	// records are its Node, its Token and, if it has one, its entry in the ledger.
	records []*sqlstore.Stored
}

// findNewBoards returns them by name.
func (m *Merger) findNewBoards() map[string]newBoard {
	found := map[string]newBoard{}
	for _, other := range m.others {
		for hash, o := range other.boardTokens {
			node := other.objects[nodeKeyOf(o.token)]
			isRevoked, _ := m.revokedBoard(other, o)
			isKnown := m.backup.boardTokens[hash] != nil || m.has(boardKey(hash)) || m.has(o.key)
			if isRevoked || isKnown || node == nil || node.record == nil || !other.includes(m.backup, m.backup.asOf.Revision) {
				continue
			}
			board := newBoard{hash, []*sqlstore.Stored{node.record, o.record}}
			if entry := other.objects[boardKey(hash)]; entry != nil && entry.record != nil {
				board.records = append(board.records, entry.record)
			}
			if _, isFound := found[node.key.Name]; !isFound {
				found[node.key.Name] = board
			}
		}
	}
	return found
}

// mergeNewBoards reads the backup once more if there are any. A board whose name is in use there is left out,
// or it could inherit what was meant for another. It then joins again as it would a new database, and the server checks its name.
func (m *Merger) mergeNewBoards(records format.Records) error {
	boards := m.findNewBoards()
	if len(boards) == 0 {
		return nil
	}
	spellings := map[string][]string{}
	for name := range boards {
		user, _ := access.NodeSubject(name)
		for _, spelling := range []string{name, user, resources.HostnameLabel(name)} {
			spellings[spelling] = append(spellings[spelling], name)
		}
	}
	isInUse := map[string]bool{}
	for r, err := range records {
		if err != nil {
			return err
		}
		isJoinToken := r.Resource == storedTokens && m.backup.objects[r.Key].token != nil && m.backup.objects[r.Key].token.Join != nil
		if givesNodesNothing(r.Resource) || isJoinToken {
			continue
		}
		body := r.Body
		if m.dropped.Has(r.Key) {
			body = m.added[r.Key].Body
		}
		for text := range bytes.SplitSeq(body, []byte(`"`)) {
			for _, name := range spellings[string(text)] {
				isInUse[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(boards)) {
		if isInUse[name] || m.has(sqlstore.Key{Resource: storedNodes, Name: name}) {
			m.report.BoardsLeftOut = append(m.report.BoardsLeftOut, name)
			continue
		}
		for _, r := range boards[name].records {
			m.add(r.Record)
		}
		m.addBoard(boards[name].hash, name)
		m.report.NewBoards = append(m.report.NewBoards, name)
	}
	return nil
}

// givesNodesNothing is true of the resources that often mention a node, but hand it nothing for that.
func givesNodesNothing(resource string) bool {
	return slices.Contains([]string{
		"configmaps", "endpoints", "endpointslices.discovery.k8s.io", "events", "leases.coordination.k8s.io",
		storedNodes, ledger.Boards,
	}, resource)
}

// mergeUsedNames is for a join token that is good once for each name. It adds the names that have been used since the backup,
// or the token on a stolen board could be used again.
func (m *Merger) mergeUsedNames(o *object) {
	var token resources.Token
	_ = json.Unmarshal(o.record.Body, &token) // it was decoded when the state was read
	used := len(token.Status.JoinedNodes)
	for _, other := range m.others {
		var later resources.Token
		own := other.objects[o.key]
		if own == nil || own.token == nil || own.uid != o.uid || json.Unmarshal(own.record.Body, &later) != nil {
			continue
		}
		if later.Status.JoinedNodes != nil {
			maps.Copy(later.Status.JoinedNodes, token.Status.JoinedNodes)
			token.Status.JoinedNodes = later.Status.JoinedNodes
		}
	}
	if len(token.Status.JoinedNodes) > used {
		record := o.record.Record
		record.Body, _ = json.Marshal(&token) // it has just been decoded
		m.dropped.Insert(o.key)
		m.add(record)
	}
}
