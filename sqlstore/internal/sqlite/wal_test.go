package sqlite_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

const sectorBytes = 4096

func checkpoint(t *testing.T, s *Store) {
	Check(t, InternalsOf(s).Database.(*sqlite.File).Checkpoint(t.Context()))
}

// crash is the files of a store that was killed.
type crash struct {
	path          string
	database, wal []byte
	// ends has the length of the WAL after each commit.
	ends []int
}

func crashAfter(t *testing.T, commits int, beforeCrash func(*Store)) *crash {
	c := &crash{path: TempPath(t)}
	s, stop := Start(t, Options{Path: c.path})
	for i := range commits {
		Must(s.Commit(t.Context(), Put(Thing(fmt.Sprint(i)), 0, fmt.Sprintf(`"%s"`, strings.Repeat("x", 300*i)))))
		var frames int
		Check(t, Writer(s).Use(t.Context(), func(db backend.Conn) error {
			return db.Row(`PRAGMA wal_checkpoint(NOOP)`).Scan(new(int), &frames, new(int))
		}))
		c.ends = append(c.ends, sqlite.WALHeaderBytes+frames*sqlite.FrameBytes)
	}
	beforeCrash(s)
	c.database, c.wal = Must(os.ReadFile(c.path)), Must(os.ReadFile(c.path+"-wal"))
	stop()
	return c
}

// restartWith starts a store on a copy of the files, with another WAL or none.
func (c *crash) restartWith(t *testing.T, wal []byte) (objects int, head int64, logged string) {
	t.Helper()
	c.path = TempPath(t)
	Check(t, os.WriteFile(c.path, c.database, 0o600))
	if wal != nil {
		Check(t, os.WriteFile(c.path+"-wal", wal, 0o600))
	}
	db := Must(OpenReadOnly(t.Context(), c.path))
	verdict := db.Check(t.Context())
	Check(t, db.Close())
	s, log, stop := StartLogged(t, Options{Path: c.path})
	defer stop()
	if IsDamage(verdict) != (log.String() != "") {
		t.Fatalf("Check says %v, and the start %q", verdict, log)
	}
	Check(t, s.Check(t.Context()))
	page := Must(s.List(t.Context(), ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}}))
	return len(page.Records), page.Revision, log.String()
}

func TestNoCommitSharesASectorOfTheWALWithTheNext(t *testing.T) {
	c := crashAfter(t, 12, func(*Store) {})
	for i, end := range c.ends {
		// Only the last copy of the commit's last frame reaches into the sector in which the next commit starts.
		isPadded := sqlite.EndsWithRepeatedCommit(c.wal[:end]) && end%sectorBytes < sqlite.FrameBytes
		if end%sectorBytes != 0 && !isPadded {
			t.Errorf("commit %d ends at %d without padding", i, end)
		}
	}
	// With psow=0 it would be four frames for each of the three tables.
	if frames := (c.ends[1] - c.ends[0]) / sqlite.FrameBytes; frames > 8 {
		t.Errorf("a small commit takes %d frames", frames)
	}
}

func TestATornCommitTakesNoOtherWithItAndIsNoAlarm(t *testing.T) {
	c, random := crashAfter(t, 12, func(*Store) {}), rand.New(rand.NewPCG(1, 2))
	for round := range 36 {
		torn := 1 + round%(len(c.ends)-1)
		wal := slices.Clone(c.wal[:c.ends[torn]])
		for start := c.ends[torn-1] / sectorBytes * sectorBytes; start < len(wal); start += sectorBytes {
			if fill := random.IntN(4); fill < 2 {
				copy(wal[start:], bytes.Repeat([]byte{byte(fill * 0xa5)}, sectorBytes))
			}
		}
		if objects, _, logged := c.restartWith(t, wal); objects < torn || logged != "" {
			t.Fatalf("a tear in commit %d leaves %d objects, and logs %q", torn+1, objects, logged)
		}
	}
}

func TestAChangedByteBeforeTheLastCommitIsReported(t *testing.T) {
	c, random := crashAfter(t, 12, func(*Store) {}), rand.New(rand.NewPCG(3, 4))
	offsets := []int{0, 13, 17, 27, sqlite.WALHeaderBytes, sqlite.WALHeaderBytes + 5, sqlite.WALHeaderBytes + 9, sqlite.WALHeaderBytes + 17}
	for range 30 {
		offsets = append(offsets, random.IntN(c.ends[len(c.ends)-2]-5*sqlite.FrameBytes))
	}
	for _, offset := range offsets {
		wal := slices.Clone(c.wal)
		wal[offset] ^= 0x10
		objects, head, logged := c.restartWith(t, wal)
		says := fmt.Sprintf("revisions %d to 12 are lost", objects+1)
		if copies := Must(filepath.Glob(filepath.Join(filepath.Dir(c.path), "*-wal.damaged-*"))); len(copies) != 1 ||
			!bytes.Equal(Must(os.ReadFile(copies[0])), wal) || head <= 12 || !strings.Contains(logged, says) {
			t.Fatalf("byte %d: %d objects at revision %d, the copies %q, and the log %q", offset, objects, head, copies, logged)
		}
	}
}

func TestADamagedWALThatIsAllInTheDatabaseLosesNothing(t *testing.T) {
	c := crashAfter(t, 12, func(s *Store) { checkpoint(t, s) })
	for _, offset := range []int{3, c.ends[0] + 100, c.ends[5] + 100} {
		wal := slices.Clone(c.wal)
		wal[offset] ^= 1
		if objects, _, logged := c.restartWith(t, wal); objects != 12 || logged != "" {
			t.Errorf("byte %d: %d objects, and the log %q", offset, objects, logged)
		}
	}
}

func TestAWALThatIsMissingAfterACrashIsReported(t *testing.T) {
	c := crashAfter(t, 3, func(*Store) {})
	if _, head, logged := c.restartWith(t, nil); head <= 3 || !strings.Contains(logged, "-wal is missing") {
		t.Errorf("got revision %d, and the log %q", head, logged)
	}
}

func TestAPowerCutDuringTheRecoveryHidesNoLoss(t *testing.T) {
	c := crashAfter(t, 6, func(*Store) {})
	c.wal[c.ends[1]+100] ^= 1
	Check(t, os.WriteFile(c.path, c.database, 0o600))
	Check(t, os.WriteFile(c.path+"-wal", c.wal[:c.ends[1]], 0o600))
	Check(t, os.WriteFile(c.path+sqlite.DamagedWALSuffix, c.wal, 0o600))
	s, log, _ := StartLogged(t, Options{Path: c.path})
	if head, _ := s.Head(); head <= 6 || !strings.Contains(log.String(), "revisions 3 to 6 are lost") {
		t.Errorf("got revision %d, and the log %q", head, log)
	}
}

func TestFilesThatWereCopiedAtDifferentMomentsAreRefusedOrRight(t *testing.T) {
	path, random := TempPath(t), rand.New(rand.NewPCG(5, 6))
	s, _ := Start(t, Options{Path: path})
	var databases, wals [][]byte
	for i := range 240 {
		Must(s.Commit(t.Context(), Put(Thing(fmt.Sprint(random.Int64())), 0, `"`+strings.Repeat("x", random.IntN(2000))+`"`)))
		if i%40 == 39 {
			databases, wals = append(databases, Must(os.ReadFile(path))), append(wals, Must(os.ReadFile(path+"-wal")))
			checkpoint(t, s)
		}
	}
	refused := 0
	for i, database := range databases {
		for j, wal := range wals {
			path := TempPath(t)
			Check(t, os.WriteFile(path, database, 0o600))
			Check(t, os.WriteFile(path+"-wal", wal, 0o600))
			copied, err := Open(t.Context(), Options{Path: path, Logger: slog.New(slog.DiscardHandler)})
			if IsDamage(err) && i != j {
				refused++
				if !bytes.Equal(Must(os.ReadFile(path)), database) || !bytes.Equal(Must(os.ReadFile(path+"-wal")), wal) {
					t.Errorf("database %d with WAL %d: the refusal has changed the files", i, j)
				}
				continue
			}
			Check(t, err)
			page := Must(copied.List(t.Context(), ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}}))
			if err := copied.Check(t.Context()); err != nil || len(page.Records) != 40*(j+1) || page.Revision <= 240 {
				t.Errorf("database %d with WAL %d: %d objects at revision %d, %v", i, j, len(page.Records), page.Revision, err)
			}
			Check(t, copied.Close())
		}
	}
	if refused == 0 {
		t.Error("no pair was refused")
	}
}

func TestARestartKeepsTheRevisionsAndACopyDoesNot(t *testing.T) {
	s, stop := Sample(t)
	stop()
	path := TempPath(t)
	Check(t, os.WriteFile(path, Must(os.ReadFile(PathOf(s))), 0o600))
	same, _ := Start(t, Options{Path: PathOf(s)})
	if oldest, newest, _ := same.Bounds(t.Context()); oldest != 0 || newest != 7 {
		t.Errorf("after a restart the history is %d to %d", oldest, newest)
	}
	copied, log, _ := StartLogged(t, Options{Path: path})
	if oldest, _, _ := copied.Bounds(t.Context()); oldest < 1<<32 || log.String() != "" {
		t.Errorf("the history of a copy starts at %d, and it logs %q", oldest, log)
	}
	Must(copied.Get(t.Context(), Thing("a")))
}
