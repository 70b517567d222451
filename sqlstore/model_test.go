package sqlstore_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

// model keeps the whole state at every revision, which is too simple to be wrong.
type model struct {
	t         *testing.T
	random    *rand.Rand
	store     *Store
	states    []map[Key]modelObject // by revision
	watermark int64
}

type modelObject struct {
	revision       int64
	labels, fields map[string]string
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (m *model) head() int64 { return int64(len(m.states) - 1) }

func (m *model) write() {
	key := Key{
		Resource:  pick(m.random, "things", "things", "things.b"),
		Namespace: pick(m.random, "a", "a-b"),
		Name:      fmt.Sprint("n", m.random.IntN(80)),
	}
	state := maps.Clone(m.states[m.head()])
	next := modelObject{
		revision: m.head() + 1,
		labels:   map[string]string{pick(m.random, "k", "kk"): fmt.Sprint(m.random.IntN(12))},
		fields:   map[string]string{"f": pick(m.random, "x", "x", "x", "y", "y", "y", "x,f=y")},
	}
	write := Put(key, state[key].revision, fmt.Sprint(next.revision))
	write.Record.Labels, write.Record.Fields = NewAttributes(next.labels), NewAttributes(next.fields)
	state[key] = next
	if write.Operation == Update && m.random.IntN(3) == 0 {
		write.Operation = Delete
		delete(state, key)
	}
	if revision := Must(m.store.Commit(m.t.Context(), write)); revision != next.revision {
		m.t.Fatalf("got revision %d, want %d", revision, next.revision)
	}
	m.states = append(m.states, state)
}

func (m *model) compact() {
	target := m.watermark + m.random.Int64N(m.head()-m.watermark+1)
	if target > m.watermark {
		Check(m.t, Writer(m.store).Transact(m.t.Context(), func(db backend.Conn) (err error) {
			m.watermark, _, err = CompactStep(m.store, db, m.watermark, target)
			return err
		}))
	}
}

func (m *model) selection() Selection {
	s := Selection{Resource: "things", Namespace: pick(m.random, "a", "a-b"), AllNamespaces: m.random.IntN(3) > 0}
	if text := pick(m.random, "", "", "k=1", "k=1", "kk=11", "k in (1,2)", "k!=1", "!k", "k"); text != "" {
		s.Labels = Must(labels.Parse(text))
	}
	if text := pick(m.random, "", "", "", "f=y", `f=x\,f\=y`, "f!=x"); text != "" {
		s.Fields = Must(fields.ParseSelector(text))
	}
	if m.random.IntN(10) == 0 {
		s.Name = "n1"
	}
	return s
}

func (m *model) expected(s Selection, revision int64) (lines []string) {
	for key, obj := range m.states[revision] {
		if key.Resource == s.Resource && (s.AllNamespaces || key.Namespace == s.Namespace) && (s.Name == "" || s.Name == key.Name) &&
			(s.Labels == nil || s.Labels.Matches(labels.Set(obj.labels))) && (s.Fields == nil || s.Fields.Matches(fields.Set(obj.fields))) {
			lines = append(lines, fmt.Sprintf("%s/%s %d %d", key.Namespace, key.Name, obj.revision, obj.revision))
		}
	}
	slices.Sort(lines)
	return lines
}

// list pages through a selection while writes and compactions go on between the pages.
func (m *model) list() {
	query := ListQuery{Selection: m.selection(), MaxRecords: 1 + m.random.IntN(20)}
	revision := m.head()
	if m.random.IntN(2) == 0 {
		revision = max(1, revision-m.random.Int64N(pick[int64](m.random, 8, 200)))
		query.Revision = revision
	}
	want := m.expected(query.Selection, revision)
	var got []string
	for {
		page, err := m.store.List(m.t.Context(), query)
		if errors.Is(err, ErrCompacted) != (revision < m.watermark) {
			m.t.Fatalf("listing at %d with the watermark at %d: %v", revision, m.watermark, err)
		} else if revision < m.watermark {
			return
		}
		Check(m.t, err)
		for _, r := range page.Records {
			got = append(got, fmt.Sprintf("%s %d %s", r.Path(), r.Revision, r.Body))
		}
		query.Revision, query.From = page.Revision, page.Next
		if page.Next == "" {
			break
		}
		m.write()
		if query.Labels == nil && query.Fields == nil && query.Name == "" {
			if left := Must(m.store.Count(m.t.Context(), query)); int(left) != len(want)-len(got) {
				m.t.Fatalf("counted %d left, want %d", left, len(want)-len(got))
			}
		}
		if m.random.IntN(40) == 0 {
			m.compact()
		}
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("%+v at %d:\ngot  %s\nwant %s", query.Selection, revision, strings.Join(got, ", "), strings.Join(want, ", "))
	}
}

func TestPagedListsMatchAModelUnderWritesAndCompaction(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			store, _ := Start(t, Either(pgtest.ForTest(t), Options{}))
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), store: store, states: []map[Key]modelObject{{}}}
			for range 300 {
				m.write()
			}
			for range 400 {
				m.write()
				m.list()
			}
		})
	}
}
