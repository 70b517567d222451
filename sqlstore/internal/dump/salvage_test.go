package dump_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
)

func TestSalvageNeverTakesADamagedObjectForAMissingOne(t *testing.T) {
	const count = 60
	path, resources := filepath.Join(t.TempDir(), "db"), []string{"a", "b"}
	err := Import(t.Context(), path, Position{Revision: count}, func(yield func(*Stored, error) bool) {
		for i := range count {
			key := Key{Resource: resources[i%2], Name: fmt.Sprint(i, strings.Repeat("n", 200))}
			yield(&Stored{Record: Record{Key: key, Revision: int64(i + 1), Body: fmt.Appendf(nil, "%500d", i)}}, nil)
		}
	})
	whole, readErr := os.ReadFile(path)
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	for at := 0; at < len(whole); at += backend.PageSize {
		zeroed := slices.Clone(whole)
		clear(zeroed[at:][:backend.PageSize])
		for damage, content := range map[string][]byte{"zeroed": zeroed, "the last": whole[:at+backend.PageSize]} {
			if err := os.WriteFile(path, content, 0o600); err != nil {
				t.Fatal(err)
			}
			listed, readable := map[string]int{}, 0
			found, err := SalvageFile(t.Context(), path, resources, func(r *Stored) error {
				listed[r.Resource]++
				if r.Body != nil {
					readable++
				}
				return nil
			})
			for _, resource := range resources {
				if err == nil && listed[resource] != count/2 && !slices.Contains(found.Incomplete, resource) {
					t.Errorf("with page %d %s, %d of %s pass for all", at/backend.PageSize, damage, listed[resource], resource)
				}
			}
			// One lost page leaves either the index or the log.
			if damage == "zeroed" && (err != nil || listed["a"]+listed["b"] != count || at == 0 && readable != count) {
				t.Errorf("with page %d zeroed, got %v, of which %d can be read, and %v", at/backend.PageSize, listed, readable, err)
			}
		}
	}
}
