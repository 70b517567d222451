package integrity_test

import (
	"strings"
	"testing"

	"github.com/coracle/coracle/sqlstore/internal/integrity"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestCheckFindsEachBrokenInvariant(t *testing.T) {
	for script, says := range map[string]string{
		`INSERT INTO state SELECT * FROM state`:            "one row",
		`UPDATE state SET watermark = 99`:                  "watermark",
		`UPDATE sqlite_sequence SET seq = 3`:               "past the counter",
		`UPDATE log SET body = NULL WHERE revision = 1`:    "no create, update or delete",
		`DELETE FROM log WHERE revision = 1`:               "version before it",
		`DELETE FROM latest WHERE key = 'ns/a'`:            "missing from the index",
		`DELETE FROM log WHERE revision = 2`:               "disagrees",
		`UPDATE latest SET labels = ''`:                    "disagrees",
		`INSERT INTO tags VALUES ('#x', 'things', 'ns/a')`: "belongs to no object",
		`DELETE FROM tags WHERE tag = '!a'`:                "lacks 1",
		`UPDATE log SET body = x'7b' WHERE revision = 1`:   "not JSON",
		`UPDATE log SET encoding = 99 WHERE revision = 2`:  "unknown encoding",
		`PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'tags'; PRAGMA schema_version = 99`: "SQLite finds",
		`UPDATE log SET fields = replace(fields, '!b', '!a'); UPDATE latest SET fields = replace(fields, '!b', '!a');
		 UPDATE tags SET tag = '!a' WHERE tag = '!b'`: "same exclusive tag",
	} {
		s, stop := Sample(t)
		Check(t, s.Check(t.Context()))
		Spoil(t, s, script)
		if err := s.Check(t.Context()); !integrity.IsDamage(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want damage that says %q", script, err, says)
		}
		stop()
	}
}
