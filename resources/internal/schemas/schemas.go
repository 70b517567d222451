// Package schemas holds the OpenAPI schemas of the API types, which `go generate` derives from k8s.io/api.
package schemas

import (
	"archive/zip"
	_ "embed"
	"encoding/json"
	"io/fs"
	"strings"
)

//go:generate ../../../scripts/openapi/generate.sh schemas.zip

//go:embed schemas.zip
var archive string

// Load returns the named schemas and all that they refer to, for OpenAPI version "v2" or "v3".
func Load(version string, names ...string) (map[string]json.RawMessage, error) {
	files, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	loaded := map[string]json.RawMessage{}
	for len(names) > 0 {
		name := names[0]
		if names = names[1:]; loaded[name] != nil {
			continue
		}
		if loaded[name], err = fs.ReadFile(files, version+"/"+name); err != nil {
			return nil, err
		}
		for _, rest := range strings.Split(string(loaded[name]), `"$ref":"`)[1:] {
			ref, _, _ := strings.Cut(rest, `"`)
			names = append(names, ref[strings.LastIndexByte(ref, '/')+1:])
		}
	}
	return loaded, nil
}
