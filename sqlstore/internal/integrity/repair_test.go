package integrity_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

// openUnchecked opens a store that is too large to be checked at once, and does not run it.
func openUnchecked(t *testing.T, spoilWith func(path string)) *Store {
	s, stop := Sample(t)
	Must(s.Commit(t.Context(), Put(Thing("large"), 0, `"`+strings.Repeat("x", integrity.MaxBytesCheckedAtOpen)+`"`)))
	stop()
	spoilWith(PathOf(s))
	s = Must(Open(t.Context(), Options{Path: PathOf(s)}))
	t.Cleanup(func() { Check(t, s.Close()) })
	return s
}

func TestAKeyThatDamageHidesIsNotTakenToBeGone(t *testing.T) {
	const entry = "thingsns/b" // in the index, its revision follows
	for _, changed := range []string{"thingsns/c", "thingsns/A", "thingsns/z", "zhingsns/b", "ahingsns/b"} {
		s := openUnchecked(t, func(path string) {
			content := string(Must(os.ReadFile(path)))
			if strings.Count(content, entry+"\x04") != 1 {
				t.Fatal("the entry is not in the file")
			}
			Check(t, os.WriteFile(path, []byte(strings.Replace(content, entry+"\x04", changed+"\x04", 1)), 0o600))
		})
		ctx := t.Context()
		_, err := s.Get(ctx, Thing("b"))
		WantError(t, err, ErrUnsound)
		WantError(t, s.Integrity().ConfirmAbsent(ctx, Thing("b")), ErrUnsound)

		Check(t, InternalsOf(s).Monitor.CheckAndRepair(ctx))
		Must(s.Get(ctx, Thing("b")))
		WantError(t, s.Integrity().ConfirmAbsent(ctx, Thing("b")), ErrConflict)
		Check(t, s.Integrity().ConfirmAbsent(ctx, Thing("bb")))
	}
}

func TestAKeyThatIsGoneIsNotFoundBeforeTheFirstCheck(t *testing.T) {
	s := openUnchecked(t, func(string) {})
	for _, key := range []Key{Thing("c"), Thing("aa"), {Resource: "a"}, {Resource: "z"}} {
		_, err := s.Get(t.Context(), key)
		WantError(t, err, ErrNotFound)
	}
	Spoil(t, s, `UPDATE latest SET live = 0 WHERE key = 'ns/a'`)
	_, err := s.Get(t.Context(), Thing("a"))
	WantError(t, err, ErrUnsound)
}

func TestAnObjectThatIsDamagedInTheLogAndTheIndexStaysUntilItIsDeleted(t *testing.T) {
	for column, changed := range map[string]string{"labels": ",name=x,", "fields": ",!a=,#ownes=,"} {
		s, _, _ := StartLogged(t, Either(pgtest.ForTest(t), Options{Path: TempPath(t)}))
		ctx := t.Context()
		w := Put(Thing("a"), Must(s.Commit(ctx, Put(Thing("a"), 0, `1`))), `2`)
		w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag("a")): "", string(SharedTag("owner")): ""})
		revision := Must(s.Commit(ctx, w))
		for _, table := range []string{"log", "latest"} {
			Check(t, Writer(s).Transact(ctx, func(db backend.Conn) error {
				return db.Queue(fmt.Sprintf(`UPDATE %s SET %s = ? WHERE revision = ?`, table, column), changed, revision)
			}))
		}
		Check(t, InternalsOf(s).Monitor.CheckAndRepair(ctx))
		if got, err := s.Get(ctx, Thing("a")); !IsDamage(err) {
			t.Fatalf("%s: got %s, %v", column, got.Body, err)
		}
		Must(s.Commit(ctx, Drop(Thing("a"), revision)))
		Check(t, s.Check(ctx))
		if Must(s.Tags().Has(ctx, ExclusiveTag("a"))) {
			t.Errorf("%s: its tag is left", column)
		}
	}
}
