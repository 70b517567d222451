package watchhub

import (
	"testing"

	"github.com/coracle/coracle/sqlstore"
)

func TestStatsShowAWatcherThatDoesNotRead(t *testing.T) {
	r := newRig(t, sqlstore.Options{})
	r.run(r.hub.Run)
	w := must(r.hub.Watch(r.ctx, Request{Selection: sqlstore.Selection{Resource: "things"}}))
	defer w.Close()
	for _, name := range []string{"a", "b", "c"} {
		r.set(sqlstore.Key{Resource: "things", Name: name}, "red")
	}
	if _, _, err := r.hub.store.Bounds(r.ctx); err != nil { // the head can trail an acknowledgement until then
		t.Fatal(err)
	}
	if got := r.hub.Stats(); got != (Stats{Behind: 1, Lag: 3}) {
		t.Errorf("before reading: %+v", got)
	}
	for read := 0; read < 3; {
		read += len(must(w.Next(r.ctx)))
	}
	if got := r.hub.Stats(); got != (Stats{}) {
		t.Errorf("after reading: %+v", got)
	}
}
