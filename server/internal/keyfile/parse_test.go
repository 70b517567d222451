package keyfile

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/coracle/coracle/sqlstore"
)

func TestAKeyIsTheSameHoweverItIsSaved(t *testing.T) {
	for _, raw := range []string{"\xff\xfe\xfb\xff# a key with  odd bytes \x00\r\n\n", "0123456789abcdefghijklmnopqrstuv"} {
		cipher, _ := sqlstore.NewCipher([keyBytes]byte([]byte(raw)))
		text, hexadecimal := base64.StdEncoding.EncodeToString([]byte(raw)), hex.EncodeToString([]byte(raw))
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n")
		for _, content := range []string{
			raw, raw + "\n", raw + "\r\n", text, text + "\n", "\ufeff" + text + "\r\n", wide, "\n# new\r  " + text + " # this year\r\r",
			base64.RawURLEncoding.EncodeToString([]byte(raw)), hexadecimal + "\n", strings.ToUpper(hexadecimal),
		} {
			got, err := Parse([]byte(content))
			if err != nil || len(got) != 1 || got[0].ID() != cipher.ID() {
				t.Errorf("%q: got %d keys, %v", content, len(got), err)
			}
		}
	}
}

func TestWhatIsNoKeyIsRefusedAndNotQuoted(t *testing.T) {
	text := base64.StdEncoding.EncodeToString([]byte("0123456789abcdefghijklmnopqrstuv"))
	for _, content := range []string{
		"", "\n", "# none\n", text[:40], text + "AAAA", text + "\n" + text[:20], string(make([]byte, keyBytes)),
		strings.Repeat(text+"\n", 2000),
	} {
		if _, err := Parse([]byte(content)); err == nil || strings.Contains(err.Error(), text[:8]) {
			t.Errorf("%.60q: got %v", content, err)
		}
	}
}
