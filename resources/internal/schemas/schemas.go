// Package schemas holds the OpenAPI schemas of the API types, which `go generate` derives from k8s.io/api.
package schemas

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/coracle/coracle/resources/internal/newer"
)

//go:generate ../../../scripts/openapi/generate.sh schemas.zip

//go:embed schemas.zip
var archive string

// Load returns the named schemas and all that they refer to, for OpenAPI version "v2" or "v3", as Kubernetes 1.34 has them.
func Load(version string, names ...string) (map[string]json.RawMessage, error) {
	return load(version, names, newer.RemoveFromSchema)
}

// LoadWithNewerFields is Load with every field of the Go types, any of which a stored object may have.
func LoadWithNewerFields(version string, names ...string) (map[string]json.RawMessage, error) {
	return load(version, names, func(_ string, schema []byte) ([]byte, error) { return schema, nil })
}

func load(version string, names []string, edit func(name string, schema []byte) ([]byte, error)) (map[string]json.RawMessage, error) {
	files, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	loaded := map[string]json.RawMessage{}
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		if loaded[name] != nil {
			continue
		}
		schema, err := read(files, version, name)
		if err != nil {
			return nil, err
		}
		if loaded[name], err = edit(name, schema); err != nil {
			return nil, err
		}
		for _, rest := range strings.Split(string(loaded[name]), `"$ref":"`)[1:] {
			ref, _, _ := strings.Cut(rest, `"`)
			names = append(names, ref[strings.LastIndexByte(ref, '/')+1:])
		}
	}
	return loaded, nil
}

// read returns a line of the named file: the first for v2, the second for v3.
// It searches the list, because files.Open would first build an index that is larger than most loads.
func read(files *zip.Reader, version, name string) ([]byte, error) {
	i := slices.IndexFunc(files.File, func(file *zip.File) bool { return file.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("schema %s: %w", name, fs.ErrNotExist)
	}
	file, err := files.File[i].Open()
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read, from memory
	both, err := io.ReadAll(file)
	v2, v3, _ := bytes.Cut(both, []byte("\n"))
	if version == "v2" {
		return bytes.Clone(v2), err
	}
	return bytes.Clone(v3), err
}
