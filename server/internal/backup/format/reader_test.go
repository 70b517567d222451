package format

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
)

func verify(ctx context.Context, content []byte) error {
	reader, err := NewReader(bytes.NewReader(content))
	if err != nil {
		return err
	}
	return reader.Verify(ctx)
}

func TestEveryCutAndEveryFlippedBitIsToldForWhatItIs(t *testing.T) {
	whole, err := os.ReadFile("../testdata/format1.backup")
	if err != nil {
		t.Fatal(err)
	}
	expect := func(at int, content []byte, want error) {
		if err := verify(t.Context(), content); !errors.Is(err, want) {
			t.Fatalf("at byte %d: got %v, want %v", at, err, want)
		}
	}
	for at := range whole {
		expect(at, whole[:at], ErrTruncated)
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		if at < len(magic) {
			expect(at, flipped, errForeign)
		} else {
			expect(at, flipped, errDamaged)
		}
	}
	expect(len(whole), append(whole, 0), errDamaged)
}
