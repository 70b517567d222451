package backup

import (
	"bytes"
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// revokedBoard asks every witness about the token of a board in some state.
func (c *carrier) revokedBoard(in *survey, token *object) (isRevoked, isRemoved bool) {
	for _, w := range c.witnesses {
		revoked, removed := w.hasRevokedBoard(in, token)
		isRevoked, isRemoved = isRevoked || revoked, isRemoved || removed
	}
	return isRevoked, isRemoved
}

// addBoard puts a board in the ledger. Without a valid token beside it, that tells its agent that it is revoked.
func (c *carrier) addBoard(hash, name string) {
	if !c.has(boardKey(hash)) {
		c.add(ledger.Board{Name: name}.Record(hash))
	}
}

// carryRemovedBoards is for those that joined after the backup. Unless the ledger has them, their join token would let them back in.
func (c *carrier) carryRemovedBoards(w *survey) {
	hasAllTokens := !w.incomplete.Has(storedTokens) &&
		!slices.ContainsFunc(w.all(storedTokens), func(o *object) bool { return o.token == nil })
	for _, o := range w.all(ledger.Boards) {
		token := w.boardTokens[o.key.Name]
		if isRevoked := token == nil && hasAllTokens || token != nil && !w.accepts(token); isRevoked && !c.has(o.key) {
			var board ledger.Board
			if o.record != nil {
				_ = json.Unmarshal(o.record.Body, &board) // the key is what counts
			}
			c.add(board.Record(o.key.Name))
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
func (c *carrier) findNewBoards() map[string]newBoard {
	found := map[string]newBoard{}
	for _, w := range c.witnesses {
		for hash, o := range w.boardTokens {
			node := w.objects[nodeKeyOf(o.token)]
			isRevoked, _ := c.revokedBoard(w, o)
			isKnown := c.backup.boardTokens[hash] != nil || c.has(boardKey(hash)) || c.has(o.key)
			if isRevoked || isKnown || node == nil || node.record == nil || !w.hasSeen(c.backup, c.backup.moment.Revision) {
				continue
			}
			board := newBoard{hash, []*sqlstore.Stored{node.record, o.record}}
			if entry := w.objects[boardKey(hash)]; entry != nil && entry.record != nil {
				board.records = append(board.records, entry.record)
			}
			if _, isFound := found[node.key.Name]; !isFound {
				found[node.key.Name] = board
			}
		}
	}
	return found
}

// carryNewBoards reads the backup once more if there are any. A board whose name is in use there is left out,
// or it could inherit what was meant for another. It then comes back as to a blank card, where the server judges its name.
func (c *carrier) carryNewBoards(records iter.Seq2[*sqlstore.Stored, error]) error {
	boards := c.findNewBoards()
	if len(boards) == 0 {
		return nil
	}
	spellings := map[string][]string{}
	for name := range boards {
		user, _ := access.NodeSubject(name)
		for _, spelling := range []string{name, user, access.HostnameLabel(name)} {
			spellings[spelling] = append(spellings[spelling], name)
		}
	}
	isInUse := map[string]bool{}
	for r, err := range records {
		if err != nil {
			return err
		}
		isJoinToken := r.Resource == storedTokens && c.backup.objects[r.Key].token != nil && c.backup.objects[r.Key].token.Join != nil
		if givesNodesNothing(r.Resource) || isJoinToken {
			continue
		}
		body := r.Body
		if c.dropped.Has(r.Key) {
			body = c.added[r.Key].Body
		}
		for text := range bytes.SplitSeq(body, []byte(`"`)) {
			for _, name := range spellings[string(text)] {
				isInUse[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(boards)) {
		if isInUse[name] || c.has(sqlstore.Key{Resource: storedNodes, Name: name}) {
			c.report.BoardsLeftOut = append(c.report.BoardsLeftOut, name)
			continue
		}
		for _, r := range boards[name].records {
			c.add(r.Record)
		}
		c.addBoard(boards[name].hash, name)
		c.report.NewBoards = append(c.report.NewBoards, name)
	}
	return nil
}

// givesNodesNothing is true of the resources that often mention a node, but hand it nothing for that.
func givesNodesNothing(resource string) bool {
	return slices.Contains([]string{
		"configmaps", "endpoints", "endpointslices.discovery.k8s.io", "events", "leases.coordination.k8s.io", storedNodes, ledger.Boards,
	}, resource)
}

// carryUsedNames keeps a join token that is good once for each name from being good again, as on a board that has been stolen.
func (c *carrier) carryUsedNames(o *object) {
	var token resources.Token
	_ = json.Unmarshal(o.record.Body, &token) // the survey has decoded it
	used := len(token.Status.JoinedNodes)
	for _, w := range c.witnesses {
		var later resources.Token
		if own := w.objects[o.key]; own == nil || own.token == nil || own.uid != o.uid || json.Unmarshal(own.record.Body, &later) != nil {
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
		c.dropped.Insert(o.key)
		c.add(record)
	}
}
