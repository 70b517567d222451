package record

import (
	"math/rand/v2"
	"testing"
)

func TestAttributesFindWhatAMapFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(least int, letters ...string) (text string) {
		for range least + random.IntN(3) {
			text += letters[random.IntN(len(letters))]
		}
		return text
	}
	for range 2000 {
		set := map[string]string{}
		for range random.IntN(12) {
			set[word(1, "a", "b", "/", "-")] = word(0, "a", ",", "=", "%", " ", "\x00")
		}
		key := word(1, "a", "b", "/", "-")
		want, wantFound := set[key]
		if got, found := NewAttributes(set).Lookup(key); got != want || found != wantFound {
			t.Fatalf("%q in %q: got %q, %v", key, NewAttributes(set), got, found)
		}
	}
}
