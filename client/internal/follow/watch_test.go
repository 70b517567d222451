package follow

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/link"
)

func table(column, version, name string) string {
	return fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"columnDefinitions":[{"name":%q}],"rows":[{"object":{"metadata":{"name":%q}}}]}`, version, column, name)
}

func TestRowsAreRedrawnWhenTheColumnsChange(t *testing.T) {
	lists := make(chan string, 3)
	lists <- table("first", "1", "a")
	lists <- table("second", "1", "a")
	lists <- table("third", "3", "a")
	var got []string
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if version := r.URL.Query().Get("resourceVersion"); (version == "1") != (len(lists) == 2) {
			t.Errorf("a list at version %q, with %d to come", version, len(lists))
		}
		_, _ = fmt.Fprint(w, <-lists)
	}))
	defer server.Close()
	via, err := link.New(link.Config{URL: server.URL, CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})})
	if err != nil {
		t.Fatal(err)
	}
	w := &watcher{Source: Source{Link: via, Path: "/lamps", AsTable: true}, handle: func(event Event) error {
		if event.Type != watch.Bookmark {
			got = append(got, fmt.Sprint(event.Type, " ", event.Item.Name, " ", event.Columns[0].Name))
		}
		return nil
	}}
	receive := func(ctx context.Context) error {
		return w.receive(ctx, []byte(`{"type":"ADDED","object":`+table("second", "2", "b")+`}`))
	}
	for _, step := range []func(context.Context) error{w.relist, receive, w.relist} {
		if err := step(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"ADDED a first", "REDRAWN a second", "ADDED b second", "DELETED b third", "REDRAWN a third"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
