package manifest

import (
	"strings"
	"testing"
)

func TestAMergeAltersNoValue(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels: &c {house: north, é: x}\n"
	const values = `data:
  folded: >
    first
      indented
    last
  kept: |+
     <<: *c

  breaks: "a\u2028b"
  flow: {empty: , tilde: ~, word: yes, octal: 010, date: 2024-01-01, big: 9007199254740993, "<<": quoted}
  plain: one

    two
`
	plain := parse("a.yaml", []byte(head+"  annotations: {house: south, é: x}\n"+values), maxTotalBytes)
	for _, merge := range []string{
		"{<<: *c, house: south}", "{house: south, <<: *c}", "{é: x, <<: [{house: south}, *c]}", "{<<: {<<: *c, house: south}}",
		"\n    !!merge <<: *c\n    house: south", "{<<: {house: south}, <<: {é: x}}", "# \u2028\n    <<: *c\n    house: south",
	} {
		got := parse("a.yaml", []byte(head+"  annotations: "+merge+"\n"+values), maxTotalBytes)
		if got.fileError != nil {
			t.Errorf("%s: %v", merge, got.fileError)
		} else if string(got.documents[0].json) != string(plain.documents[0].json) {
			t.Errorf("%s: got %s, want %s", merge, got.documents[0].json, plain.documents[0].json)
		}
	}
}

func TestKeysThatComeToOneNameAreRefused(t *testing.T) {
	for _, data := range []string{
		"{1.1: a, 1.10: b}", `{1: a, "1": b}`, "{8: a, 010: b}", "{on: a, yes: b}", `{y: a, "true": b}`, "{1: a, 1.0: b}",
		"{&k a: b, *k : c}", `{!!int "0x10": a, "16": b}`, "{<<: {a: b}, 1.1: a, 1.10: b}",
		"{<<: {a: b}, <<: {a: c}}", "{<<: {a: b, a: c}}",
	} {
		got := parse("a.yaml", []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: "+data), maxTotalBytes)
		if got.fileError == nil || got.fileError.line != 4 || !strings.Contains(got.fileError.text, "twice") {
			t.Errorf("%s: %v", data, got.fileError)
		}
	}
}

func TestAKeyThatYAMLRespellsIsReported(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x")+"  8080: a\n  '1.10': b\n  1.20: c\n")
	b.runUntilIdle()
	b.logged("a.yaml line=9")
}

func TestARepeatedKeyRefusesItsDocumentAlone(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"), configMap("pins", "x"))
	b.run(2)
	b.write("a.yaml", configMap("a", "z"), configMap("pins", "z")+"  1.1: pump\n  1.10: fan\n")
	b.runUntilIdle()
	b.has("a=z", "pins=x")
	b.logged("a.yaml line=15")
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	got := parse("a.yaml", []byte(strings.Replace(configMap("a", "x"), "kind: ", "kind:\u00a0", 1)), maxTotalBytes).fileError
	if got == nil || !strings.Contains(got.text, "line 2 has a tab or a no-break space") {
		t.Fatal(got)
	}
}
