// Package openapi describes a catalog in OpenAPI v2 and v3. Keep one Documents for a server, and call Lookup for each request.
// It is safe for concurrent use.
package openapi

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/munnerz/goautoneg"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/release"
	"github.com/coracle/coracle/sqlstore"
)

// The protobuf media types. Clients ask with "@" where the last dot is, which is no valid Content-Type.
const (
	protobufV2 = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	protobufV3 = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
)

// Document returns a document's content.
type Document func() ([]byte, error)

// Documents caches the documents of a catalog. Each is built on first use, and kept compressed until its resources change.
// The zero value is ready.
type Documents struct {
	mu      sync.Mutex
	catalog *resources.Catalog
	byPath  map[string]description
}

// description is one document in each of its media types.
type description struct {
	served      []*resources.Resource
	byMediaType map[string]Document
}

// Path returns where a group version is served, without the leading slash.
func Path(version schema.GroupVersion) string {
	if version.Group == "" {
		return "api/" + version.Version
	}
	return "apis/" + version.String()
}

type builder func([]*resources.Resource) ([]byte, error)

// withoutDamaged leaves out each resource whose definition is damaged, since clients need the document for all the others.
func (build builder) withoutDamaged(served []*resources.Resource) ([]byte, error) {
	content, err := build(served)
	if damaged, isDamaged := errors.AsType[*sqlstore.DamagedError](err); isDamaged {
		rest := slices.DeleteFunc(slices.Clone(served), func(r *resources.Resource) bool { return r.StoredAs() == damaged.Record.Name })
		if len(rest) < len(served) {
			return build.withoutDamaged(rest)
		}
	}
	return content, err
}

// update switches to another catalog, and keeps the documents whose resources are the same in it.
func (d *Documents) update(catalog *resources.Catalog) {
	type link struct {
		URL string `json:"serverRelativeURL"`
	}
	index := map[string]link{}
	before := d.byPath
	describe := func(path string, served []*resources.Resource, asJSON, asProtobuf builder, protobufType string) {
		d.byPath[path] = before[path]
		if !slices.Equal(before[path].served, served) {
			d.byPath[path] = description{served, map[string]Document{
				runtime.ContentTypeJSON: cached(func() ([]byte, error) { return asJSON.withoutDamaged(served) }),
				protobufType:            cached(func() ([]byte, error) { return asProtobuf.withoutDamaged(served) }),
			}}
		}
	}
	d.catalog = catalog
	d.byPath = map[string]description{"v3": {byMediaType: map[string]Document{
		runtime.ContentTypeJSON: func() ([]byte, error) { return json.Marshal(map[string]map[string]link{"paths": index}) },
	}}}
	describe("v2", catalog.Listed(), v2JSON, v2Protobuf, protobufV2)
	for _, version := range catalog.GroupVersions() {
		index[Path(version)] = link{"/openapi/v3/" + Path(version)}
		describe("v3/"+Path(version), catalog.In(version), v3JSON, v3Protobuf, protobufV3)
	}
}

// Lookup returns the document at a path under /openapi/, or nil. Its content type is "" if none is acceptable.
func (d *Documents) Lookup(snapshot *resources.Catalog, path, accept string) (document Document, contentType string) {
	d.mu.Lock()
	if d.catalog != snapshot {
		d.update(snapshot)
	}
	byMediaType := d.byPath[path].byMediaType
	d.mu.Unlock()
	if accept == "" {
		accept = "*/*"
	}
	offers := []string{runtime.ContentTypeJSON}
	for offer := range byMediaType {
		offers = append(offers, offer)
	}
	contentType = goautoneg.Negotiate(strings.ReplaceAll(accept, "@", "."), offers)
	if contentType == "" {
		return byMediaType[runtime.ContentTypeJSON], ""
	}
	return byMediaType[contentType], contentType
}

// cached builds a document once and keeps it compressed. After a failure it tries again, since the cause may pass.
func cached(build Document) Document {
	var building sync.Mutex
	var compressed []byte
	return func() (content []byte, err error) {
		building.Lock()
		defer building.Unlock()
		if compressed != nil {
			return io.ReadAll(flate.NewReader(bytes.NewReader(compressed)))
		}
		if content, err = build(); err != nil {
			return nil, err
		}
		var buffer bytes.Buffer
		compressor, _ := flate.NewWriter(&buffer, flate.DefaultCompression) // it fails only for an unknown level
		_, err = compressor.Write(content)
		if err := errors.Join(err, compressor.Close()); err != nil {
			return nil, err
		}
		compressed = bytes.Clone(buffer.Bytes())
		return content, nil
	}
}

type info struct {
	Title   string `json:"title"`
	Version string `json:"version"`
}

func newInfo() info { return info{Title: "Coracle", Version: release.Info().GitVersion} }

// tokenScheme is the one way to authenticate, which reads the same in both versions.
type tokenScheme struct {
	Type string `json:"type"`
	Name string `json:"name"`
	In   string `json:"in"`
}

func securitySchemes() map[string]tokenScheme {
	return map[string]tokenScheme{"BearerToken": {Type: "apiKey", Name: "authorization", In: "header"}}
}

func security() []map[string][]string { return []map[string][]string{{"BearerToken": {}}} }

func schemasOf(served []*resources.Resource, version string) (map[string]json.RawMessage, error) {
	all := map[string]json.RawMessage{}
	for _, resource := range served {
		schemas, err := resource.Schemas(version)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, schemas)
	}
	return all, nil
}
