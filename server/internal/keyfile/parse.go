// Package keyfile finds, reads and makes the file with the key that Secrets are encrypted under. That is the data directory's
// own file, or an external one that --encryption-key-file names. A [sqlstore.Seal] says which key a database or a backup needs.
//
// Errors name the file and say how to recover, and never quote the file. [Keys] never change, and are safe for concurrent use.
package keyfile

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coracle/coracle/sqlstore"
)

const (
	keyBytes     = 32
	maxFileBytes = 64 << 10
)

// Parse returns the keys in a file: one on each line in base64 or hex, or a single one as it is.
func Parse(content []byte) (ciphers []*sqlstore.Cipher, err error) {
	keys, err := keysIn(content)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if bytes.Count(key, key[:1]) == keyBytes { // what a failing card makes of a file
			return nil, errors.New("a key is one byte repeated")
		}
		cipher, err := sqlstore.NewCipher([keyBytes]byte(key))
		if err != nil {
			return nil, err
		}
		ciphers = append(ciphers, cipher)
	}
	return ciphers, nil
}

func keysIn(content []byte) (keys [][]byte, err error) {
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("it is past the limit of %d bytes", maxFileBytes)
	}
	if len(content) >= keyBytes && len(content) <= keyBytes+2 && len(bytes.Trim(content[keyBytes:], "\r\n")) == 0 {
		return [][]byte{content[:keyBytes]}, nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, errors.New("it is not text")
	}
	if word := bytes.TrimSpace(text); len(word) == keyBytes {
		return [][]byte{word}, nil
	}
	// Files that were joined have byte-order marks inside.
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text))
	for i, line := range strings.Split(lines, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		key, err := hex.DecodeString(line)
		if err != nil {
			standard := strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimSuffix(line, "="))
			key, err = base64.RawStdEncoding.DecodeString(standard)
		}
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("line %d is not %d bytes in base64 or hex, as `openssl rand -base64 %[2]d` prints", i+1, keyBytes)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

// readLimited reads one byte more than a key file may have, so that Parse can refuse a larger one.
func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	return content, errors.Join(err, file.Close())
}

// read returns the keys in a file. The caller adds the advice on how to recover.
func read(path string) ([]*sqlstore.Cipher, error) {
	content, err := readLimited(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the encryption key %s is missing", path)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("the encryption key %s may not be read; give it to the user that runs the server", path)
	case err != nil:
		return nil, fmt.Errorf("the encryption key cannot be read: %w", err)
	}
	ciphers, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("the encryption key %s is damaged (%w)", path, err)
	}
	return ciphers, nil
}
