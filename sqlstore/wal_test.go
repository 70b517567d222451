package sqlstore

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const sectorBytes = 4096

// testLog keeps what a store logs.
type testLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *testLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *testLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func openLogged(t *testing.T, options Options) (s *Store, log *testLog, stop func()) {
	t.Helper()
	log = new(testLog)
	options.Logger = slog.New(slog.NewTextHandler(log, nil))
	s, stop = open(t, options)
	return s, log, stop
}

// crash is the files of a store that was killed.
type crash struct {
	path          string
	database, wal []byte
	// ends has the length of the WAL after each commit.
	ends []int
}

func crashAfter(t *testing.T, commits int, beforeCrash func(*Store)) *crash {
	c := &crash{path: tempPath(t)}
	s, stop := open(t, Options{Path: c.path})
	for i := range commits {
		must(s.Commit(t.Context(), put(thing(fmt.Sprint(i)), 0, fmt.Sprintf(`"%s"`, strings.Repeat("x", 300*i)))))
		var frames int
		check(t, s.writer.use(t.Context(), func(db session) error {
			return db.row(`PRAGMA wal_checkpoint(NOOP)`).Scan(new(int), &frames, new(int))
		}))
		c.ends = append(c.ends, walHeaderBytes+frames*frameBytes)
	}
	beforeCrash(s)
	c.database, c.wal = must(os.ReadFile(c.path)), must(os.ReadFile(c.path+"-wal"))
	stop()
	return c
}

// restartWith starts a store on a copy of the files, with another WAL or none.
func (c *crash) restartWith(t *testing.T, wal []byte) (objects int, head int64, logged string) {
	t.Helper()
	c.path = tempPath(t)
	check(t, os.WriteFile(c.path, c.database, 0o600))
	if wal != nil {
		check(t, os.WriteFile(c.path+"-wal", wal, 0o600))
	}
	db := must(OpenReadOnly(t.Context(), c.path))
	verdict := db.Check(t.Context())
	check(t, db.Close())
	s, log, stop := openLogged(t, Options{Path: c.path})
	defer stop()
	if IsDamage(verdict) != (log.String() != "") {
		t.Fatalf("Check says %v, and the start %q", verdict, log)
	}
	check(t, s.Check(t.Context()))
	page := must(s.List(t.Context(), ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}}))
	return len(page.Records), page.Revision, log.String()
}

func TestNoCommitSharesASectorOfTheWALWithTheNext(t *testing.T) {
	c := crashAfter(t, 12, func(*Store) {})
	for i, end := range c.ends {
		// Only the last copy of the commit's last frame reaches into the sector in which the next commit starts.
		last, before := frame(c.wal[end-frameBytes:end]), frame(c.wal[end-2*frameBytes:end-frameBytes])
		isPadded := before.isCommit() && before.pageNumber() == last.pageNumber() && end%sectorBytes < frameBytes
		if end%sectorBytes != 0 && !isPadded {
			t.Errorf("commit %d ends at %d without padding", i, end)
		}
	}
	// With psow=0 it would be four frames for each of the three tables.
	if frames := (c.ends[1] - c.ends[0]) / frameBytes; frames > 8 {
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
	offsets := []int{0, 13, 17, 27, walHeaderBytes, walHeaderBytes + 5, walHeaderBytes + 9, walHeaderBytes + 17}
	for range 30 {
		offsets = append(offsets, random.IntN(c.ends[len(c.ends)-2]-5*frameBytes))
	}
	for _, offset := range offsets {
		wal := slices.Clone(c.wal)
		wal[offset] ^= 0x10
		objects, head, logged := c.restartWith(t, wal)
		says := fmt.Sprintf("revisions %d to 12 are lost", objects+1)
		if copies := must(filepath.Glob(filepath.Join(filepath.Dir(c.path), "*-wal.damaged-*"))); len(copies) != 1 ||
			!bytes.Equal(must(os.ReadFile(copies[0])), wal) || head <= 12 || !strings.Contains(logged, says) {
			t.Fatalf("byte %d: %d objects at revision %d, the copies %q, and the log %q", offset, objects, head, copies, logged)
		}
	}
}

func TestADamagedWALThatIsAllInTheDatabaseLosesNothing(t *testing.T) {
	c := crashAfter(t, 12, func(s *Store) { check(t, s.checkpoint(t.Context())) })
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
	check(t, os.WriteFile(c.path, c.database, 0o600))
	check(t, os.WriteFile(c.path+"-wal", c.wal[:c.ends[1]], 0o600))
	check(t, os.WriteFile(c.path+damagedWALSuffix, c.wal, 0o600))
	s, log, _ := openLogged(t, Options{Path: c.path})
	if head, _ := s.Head(); head <= 6 || !strings.Contains(log.String(), "revisions 3 to 6 are lost") {
		t.Errorf("got revision %d, and the log %q", head, log)
	}
}

func TestFilesThatWereCopiedAtDifferentMomentsAreRefusedOrRight(t *testing.T) {
	path, random := tempPath(t), rand.New(rand.NewPCG(5, 6))
	s, _ := open(t, Options{Path: path})
	var databases, wals [][]byte
	for i := range 240 {
		must(s.Commit(t.Context(), put(thing(fmt.Sprint(random.Int64())), 0, `"`+strings.Repeat("x", random.IntN(2000))+`"`)))
		if i%40 == 39 {
			databases, wals = append(databases, must(os.ReadFile(path))), append(wals, must(os.ReadFile(path+"-wal")))
			check(t, s.checkpoint(t.Context()))
		}
	}
	refused := 0
	for i, database := range databases {
		for j, wal := range wals {
			path := tempPath(t)
			check(t, os.WriteFile(path, database, 0o600))
			check(t, os.WriteFile(path+"-wal", wal, 0o600))
			copied, err := Open(t.Context(), Options{Path: path, Logger: slog.New(slog.DiscardHandler)})
			if IsDamage(err) && i != j {
				refused++
				if !bytes.Equal(must(os.ReadFile(path)), database) || !bytes.Equal(must(os.ReadFile(path+"-wal")), wal) {
					t.Errorf("database %d with WAL %d: the refusal has changed the files", i, j)
				}
				continue
			}
			check(t, err)
			page := must(copied.List(t.Context(), ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}}))
			if err := copied.Check(t.Context()); err != nil || len(page.Records) != 40*(j+1) || page.Revision <= 240 {
				t.Errorf("database %d with WAL %d: %d objects at revision %d, %v", i, j, len(page.Records), page.Revision, err)
			}
			check(t, copied.Close())
		}
	}
	if refused == 0 {
		t.Error("no pair was refused")
	}
}

func TestARestartKeepsTheRevisionsAndACopyDoesNot(t *testing.T) {
	s, stop := sample(t)
	stop()
	path := tempPath(t)
	check(t, os.WriteFile(path, must(os.ReadFile(s.options.Path)), 0o600))
	same, _ := open(t, s.options)
	if oldest, newest, _ := same.Bounds(t.Context()); oldest != 0 || newest != 7 {
		t.Errorf("after a restart the history is %d to %d", oldest, newest)
	}
	copied, log, _ := openLogged(t, Options{Path: path})
	if oldest, _, _ := copied.Bounds(t.Context()); oldest < 1<<32 || log.String() != "" {
		t.Errorf("the history of a copy starts at %d, and it logs %q", oldest, log)
	}
	must(copied.Get(t.Context(), thing("a")))
}
