package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThemGiveTheSameObjects(t *testing.T) {
	a, b := configMap("a", "|\n    é\n    ---"), configMap("b", "x")
	const (
		bareA = `"metadata":{"name":"a"},"data":{"v":"é\n---\n"}}`
		bareB = `"metadata":{"name":"b"},"data":{"v":"x"}}`
		jsonA = `{"apiVersion":"v1","kind":"ConfigMap",` + bareA
		jsonB = `{"apiVersion":"v1","kind":"ConfigMap",` + bareB
	)
	plain := a + "---\n" + b
	objects := func(name, text string) (all string) {
		got := parse(name, []byte(text), maxTotalBytes)
		if got.fileError != nil || len(got.documents) != 2 {
			t.Errorf("%s: %d documents, flaw %v", name, len(got.documents), got.fileError)
		}
		for _, d := range got.documents {
			all += string(d.json)
		}
		return all
	}
	for name, text := range map[string]string{
		"crlf.yaml":       strings.ReplaceAll(plain, "\n", "\r\n"),
		"cr.yaml":         strings.ReplaceAll(plain, "\n", "\r"),
		"joined.yaml":     "\ufeff" + a + "\ufeff---\n\ufeff" + b,
		"utf16le.yaml":    must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)),
		"utf16be.JSON":    must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(jsonA + jsonB)),
		"empties.yaml":    "---\n---\n# none\n--- # a\n" + a + "---\t\n\n---\nnull\n---\n" + b + "---",
		"ends.yaml":       "%YAML 1.2\n---\n" + a + "...\n" + b + "... # end\n",
		"flow.yaml":       "--- " + jsonA + "\n--- " + jsonB,
		"values.json":     "\ufeff" + jsonA + "\r\n" + jsonB,
		"array.json":      "[" + jsonA + "," + jsonB + "]",
		"list.yaml":       "apiVersion: v1\nkind: List\nitems:\n- " + jsonA + "\n- {kind: List, items: [" + jsonB + "]}",
		"typed-list.json": `{"apiVersion":"v1","kind":"ConfigMapList","items":[{` + bareA + ",{" + bareB + "]}",
		"anchors.yaml":    "kind: List\nitems:\n- &a " + jsonA + "\n- metadata: {name: b}\n  <<: *a\n  data: {v: x}\n",
	} {
		if got, want := objects(name, text), objects("plain.yaml", plain); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAnErrorIsPlacedOnItsLine(t *testing.T) {
	good := configMap("a", "x") + "---\n"
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct {
		name, text string
		line       int
	}{
		{"tab.yaml", good + "a:\n  b: c\n\td: e\nf: g\n", 10},
		{"indent.yaml", good + "a:\n  b:\n    c: d\n    e: f\n   g: h\ni: j\n", 12},
		{"quote.yaml", good + "a: b\nc: \"d\ne: f\n", 9},
		{"anchor.yaml", good + "a: b\nc: *d\ne: f\n", 9},
		{"latin1.yaml", good + "a: b\nc: \xe9\n", 9},
		{"no-marker.yaml", configMap("a", "x") + configMap("b", "x"), 7},
		{"text.yaml", good + "# note\nwords\n", 9},
		{"namespace.yaml", good + inNamespace("2024", configMap("b", "x")), 8},
		{"bomb.yaml", good + bomb, 8},
		{"comma.json", "[]\n\n\n{\n\"a\": 1,\n}\n[]", 6},
		{"cut.json", "{\n\"a\": [\n1,\n", 3},
		{"twice.json", "[]\n{\"a\": 1, \"a\": 2}", 2},
		{"deep.json", "\n" + strings.Repeat("[", 200) + strings.Repeat("]", 200), 2},
	} {
		if got := parse(c.name, []byte(c.text), maxTotalBytes).fileError; got == nil || got.line != c.line {
			t.Errorf("%s: got %v, want line %d", c.name, got, c.line)
		}
	}
}

func TestOnlyManifestsAreRead(t *testing.T) {
	b := newBoard(t)
	for _, name := range []string{".a.yaml", "._a.yaml", "#a.yaml", "a.yaml~", "a.yaml.bak", "README.md", ".git/a.json"} {
		b.write(name, "{")
	}
	b.write("a.YAML", configMap("a", "x"))
	b.write("sub.yaml/b.yml", configMap("b", "x"))
	check(os.Symlink("..", b.pathOf("sub.yaml/loop")))
	check(unix.Mkfifo(b.pathOf("pipe\n\x1b.yaml"), 0o600))
	b.runUntilIdle()
	b.has("a=x", "b=x")
	b.logged(`pipe\n\x1b.yaml" error="it cannot be read: it is not a regular file"`)
}

func TestAMountedConfigMapIsFollowed(t *testing.T) {
	b := newBoard(t)
	check(os.Symlink("..data/a.yaml", b.pathOf("a.yaml")))
	for _, value := range []string{"one", "two"} {
		b.write(".."+value+"/a.yaml", configMap("a", value))
		check(os.Symlink(".."+value, b.pathOf("..next")))
		check(os.Rename(b.pathOf("..next"), b.pathOf("..data")))
		b.run(2)
		b.has("a=" + value)
	}
	b.remove("..data")
	b.writesNothing(b.runUntilIdle)
	b.logged("no such file or directory")
}

func TestAFileGetsInOnceThereIsRoom(t *testing.T) {
	b := newBoard(t)
	b.dir.bytes = maxTotalBytes - 1500 // room for one
	b.write("a.yaml", configMap("a", "x"))
	b.write("b.yaml", configMap("b", "x"))
	b.runUntilIdle()
	b.has("a=x")
	b.logged("b.yaml line=1")
	b.write("a.yaml", "# nothing\n")
	b.runUntilIdle()
	b.has("b=x")
}

func TestTooManyFilesAreRefusedAndPruneNothing(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"))
	b.run(2)
	for i := range maxEntries {
		check(os.Link(b.pathOf("a.yaml"), b.pathOf(fmt.Sprint(i))))
	}
	b.writesNothing(func() { b.run(quietRounds + 3) })
	b.logged("more than the limit")
}
