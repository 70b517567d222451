// Package openapi describes a catalog in OpenAPI v2 and v3.
package openapi

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"io"
	"maps"
	"strings"
	"sync"

	"github.com/munnerz/goautoneg"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/release"
)

// The protobuf media types. Clients ask with "@" where the last dot is, which is no valid Content-Type.
const (
	protobufV2 = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	protobufV3 = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
)

// Document returns a document's content.
type Document func() ([]byte, error)

// Documents are the documents of one catalog. Each is built on first use and kept compressed.
type Documents struct {
	byPath map[string]map[string]Document // then by media type
}

// Path returns where a group version is served, without the leading slash.
func Path(version schema.GroupVersion) string {
	if version.Group == "" {
		return "api/" + version.Version
	}
	return "apis/" + version.String()
}

// New returns the documents of a catalog.
func New(catalog *resources.Catalog) *Documents {
	type link struct {
		URL string `json:"serverRelativeURL"`
	}
	index := map[string]link{}
	d := &Documents{byPath: map[string]map[string]Document{
		"v2": {
			runtime.ContentTypeJSON: kept(func() ([]byte, error) { return v2JSON(catalog.Listed()) }),
			protobufV2:              kept(func() ([]byte, error) { return v2Protobuf(catalog.Listed()) }),
		},
		"v3": {
			runtime.ContentTypeJSON: func() ([]byte, error) { return json.Marshal(map[string]map[string]link{"paths": index}) },
		},
	}}
	for _, version := range catalog.GroupVersions() {
		index[Path(version)] = link{"/openapi/v3/" + Path(version)}
		d.byPath["v3/"+Path(version)] = map[string]Document{
			runtime.ContentTypeJSON: kept(func() ([]byte, error) { return v3JSON(catalog.In(version)) }),
			protobufV3:              kept(func() ([]byte, error) { return v3Protobuf(catalog.In(version)) }),
		}
	}
	return d
}

// Lookup returns the document at a path under /openapi/, or nil. Its content type is "" if none is acceptable.
func (d *Documents) Lookup(path, accept string) (document Document, contentType string) {
	forms := d.byPath[path]
	if accept == "" {
		accept = "*/*"
	}
	offers := []string{runtime.ContentTypeJSON}
	for offer := range forms {
		offers = append(offers, offer)
	}
	if contentType = goautoneg.Negotiate(strings.ReplaceAll(accept, "@", "."), offers); contentType == "" {
		return forms[runtime.ContentTypeJSON], ""
	}
	return forms[contentType], contentType
}

func kept(build Document) Document {
	compressed := sync.OnceValues(func() ([]byte, error) {
		content, err := build()
		if err != nil {
			return nil, err
		}
		var packed bytes.Buffer
		packer, err := flate.NewWriter(&packed, flate.DefaultCompression)
		if err != nil {
			return nil, err
		}
		if _, err := packer.Write(content); err != nil {
			return nil, err
		}
		err = packer.Close()
		return bytes.Clone(packed.Bytes()), err
	})
	return func() ([]byte, error) {
		packed, err := compressed()
		if err != nil {
			return nil, err
		}
		return io.ReadAll(flate.NewReader(bytes.NewReader(packed)))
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
