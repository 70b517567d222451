package cli

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/listwatch"
)

func TestTheScreenFitsTheTerminalAndChangesOnlyWithItsContent(t *testing.T) {
	var out strings.Builder
	long, short := &watchTarget{prefix: "l/"}, &watchTarget{prefix: "s/"}
	s := newScreen(&out, []*watchTarget{long, short}, func() (int, int, error) { return 20, 8, nil })
	show := func(target *watchTarget, kind watch.EventType, name, note string) {
		if err := s.show(target, listwatch.Event{
			Type: kind, Columns: []metav1.TableColumnDefinition{{Name: "Name"}, {Name: "Note"}},
			Item: listwatch.Item{Meta: listwatch.Meta{Name: name}, JSON: fmt.Appendf(nil, `{"cells":["%s","%s"]}`, name, note)},
		}); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		out.Reset()
		if err := s.refresh(); err != nil {
			t.Fatal(err)
		}
		if got := strings.NewReplacer(cursorHome, "^", clearScreen, "", clearLine, "", clearBelow, "").Replace(out.String()); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	}
	for _, name := range []string{"d", "c", "b", "a"} {
		show(long, watch.Added, name, `\u001b[H`)
	}
	show(short, watch.Added, "x", "日本語日本語日本語")
	expect("^NAME   NOTE\nl/a    \\x1b[H\nl/b    \\x1b[H\n(2 more)\n\nNAME   NOTE\ns/x    日本語日本語\n")
	expect("")
	show(long, watch.Deleted, "a", "")
	show(long, watch.Modified, "b", "new")
	show(short, listwatch.Redrawn, "x", "other")
	show(short, listwatch.Disconnected, "", "")
	expect("^Disconnected: this \nNAME   NOTE\nl/b    new\n(2 more)\n\nNAME   NOTE\ns/x    other\n")
}
