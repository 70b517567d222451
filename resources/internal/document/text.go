package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Objects are stored as JSON, and Go's libraries replace whatever is not text with U+FFFD. The checks here refuse it instead.

func notText() error { return malformed("it is not UTF-8 text") }

func loneSurrogate() error {
	return malformed(`a \u escape is half of a surrogate pair, which is not UTF-8 text`)
}

func toUTF8(body []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	switch {
	case err != nil || !utf8.Valid(text):
		return nil, notText()
	case isBrokenUTF16(body, text):
		return nil, malformed("it starts as UTF-16 text, but is not that throughout")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, malformed("it is empty")
	}
	return text, nil
}

// isBrokenUTF16 reports whether the decoder, which never fails, had to replace something to make text of body.
func isBrokenUTF16(body, text []byte) bool {
	order := unicode.BigEndian
	if bytes.HasPrefix(body, []byte("\xff\xfe")) {
		order = unicode.LittleEndian
	} else if !bytes.HasPrefix(body, []byte("\xfe\xff")) {
		return false
	}
	again, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(text)
	return len(text) > 0 && (err != nil || !bytes.Equal(again, body))
}

// CheckText refuses JSON whose strings would not all come through decoding unchanged.
func CheckText(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return notText()
	case hasLoneSurrogate(text):
		return loneSurrogate()
	}
	return nil
}

func hasLoneSurrogate(text []byte) bool {
	const escapeLength = len(`\u0000`)
	codeAt := func(text []byte) rune {
		if len(text) < escapeLength || text[0] != '\\' || text[1] != 'u' {
			return 0
		}
		code, _ := strconv.ParseUint(string(text[2:escapeLength]), 16, 16) // bad syntax is for the decoder to report
		return rune(code)
	}
	for {
		start := bytes.IndexByte(text, '\\')
		if start < 0 {
			return false
		}
		text = text[start:]
		length := len(`\\`)
		if first := codeAt(text); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, codeAt(text[escapeLength:])) == utf8.RuneError {
				return true
			}
			length = 2 * escapeLength
		}
		text = text[min(length, len(text)):]
	}
}

// findNonText returns the path of a string in a decoded object that is not UTF-8. The path ends at a map, whose keys may be at fault.
func findNonText(value reflect.Value) (path string, found bool) {
	switch value.Kind() {
	case reflect.String:
		return "", !utf8.ValidString(value.String())
	case reflect.Pointer:
		return findNonText(value.Elem())
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			break
		}
		for i := range value.Len() {
			if path, found := findNonText(value.Index(i)); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	case reflect.Map:
		for entry := value.MapRange(); entry.Next(); {
			if _, found := findNonText(entry.Value()); found || !utf8.ValidString(entry.Key().String()) {
				return "", true
			}
		}
	case reflect.Struct:
		return findNonTextField(value)
	}
	return "", false
}

func findNonTextField(parent reflect.Value) (path string, found bool) {
	for i := range parent.NumField() {
		field := parent.Field(i)
		if !field.CanInterface() {
			continue
		}
		// Bytes are stored in base64, except by a type that writes its own JSON, such as RawExtension: those are that JSON.
		if field.Type() == reflect.TypeFor[[]byte]() && parent.Type().Implements(reflect.TypeFor[json.Marshaler]()) {
			found = CheckText(field.Bytes()) != nil
		} else {
			path, found = findNonText(field)
		}
		if found {
			if name, _, _ := strings.Cut(parent.Type().Field(i).Tag.Get("json"), ","); name != "" && name != "-" {
				path = "." + name + path
			}
			return path, true
		}
	}
	return "", false
}
