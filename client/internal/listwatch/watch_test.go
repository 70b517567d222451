package listwatch

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/transport"
)

func table(column, version, name string) string {
	const format = `{"metadata":{"resourceVersion":%q},"columnDefinitions":[{"name":%q}],"rows":[{"object":{"metadata":{"name":%q}}}]}`
	return fmt.Sprintf(format, version, column, name)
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
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	via, err := transport.New(transport.Config{URL: server.URL, CA: ca})
	if err != nil {
		t.Fatal(err)
	}
	w := &watcher{Source: Source{Client: via, Path: "/lamps", AsTable: true}, handle: func(event Event) error {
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
	want := []string{"ADDED a first", "REDRAWN a second", "ADDED b second", "DELETED b third", "REDRAWN a third"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
