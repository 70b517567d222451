// Package keyfile finds, reads and makes the file with the key that Secrets are encrypted under.
// Its errors name the file and the way back, and never quote it.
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
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text)), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		key, err := hex.DecodeString(line)
		if err != nil {
			key, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimSuffix(line, "=")))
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

// read leaves the way back to its caller.
func read(path string) ([]*sqlstore.Cipher, error) {
	var content []byte
	file, err := os.Open(path)
	if err == nil {
		content, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
		err = errors.Join(err, file.Close())
	}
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
