// Package listwatch lists and watches a collection without knowing its type. A watch reconnects, and lists again when it has to.
// A Source is a value that is safe for concurrent use. Each call of Watch runs its handler on the calling goroutine.
package listwatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/client/internal/transport"
)

// acceptTable is the Accept header that asks for rows.
const acceptTable = "application/json;as=Table;g=meta.k8s.io;v=v1"

var errMalformed = errors.New("the server's reply cannot be read")

// Source is a selection of one collection.
type Source struct {
	Client                       *transport.Client
	Path                         string
	LabelSelector, FieldSelector string
	// AsTable makes each item a row of the server's table.
	AsTable      bool
	PingInterval time.Duration
}

// Meta is what identifies a version of an object.
type Meta struct {
	Namespace       string    `json:"namespace"`
	Name            string    `json:"name"`
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion"`
}

// Key is unique among the objects of a collection.
func (m Meta) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
}

// Header is the part that every object has.
type Header struct {
	metav1.TypeMeta
	Metadata Meta `json:"metadata"`
}

// Item is an object or a row.
type Item struct {
	Meta
	JSON json.RawMessage
}

// Listing is a collection at one version.
type Listing struct {
	Version string
	Items   []Item
	Columns []metav1.TableColumnDefinition
}

func (s Source) request(query url.Values) transport.Request {
	for name, selector := range map[string]string{"labelSelector": s.LabelSelector, "fieldSelector": s.FieldSelector} {
		if selector != "" {
			query.Set(name, selector)
		}
	}
	request := transport.Request{Path: s.Path, Query: query}
	if s.AsTable {
		request.Accept = acceptTable
	}
	return request
}

// List reads the collection as it was at a version, or with none as it is.
func (s Source) List(ctx context.Context, version string) (Listing, error) {
	query := url.Values{}
	if version != "" {
		query = url.Values{"resourceVersion": {version}, "resourceVersionMatch": {string(metav1.ResourceVersionMatchExact)}}
	}
	body, err := s.Client.Do(ctx, s.request(query))
	if err != nil {
		return Listing{}, err
	}
	if s.AsTable {
		return parseTable(body)
	}
	return parseList(body)
}

func decode[T any](data []byte) (value T, err error) {
	if err = kjson.UnmarshalCaseSensitivePreserveInts(data, &value); err != nil {
		err = fmt.Errorf("%w: %w", errMalformed, err)
	}
	return value, err
}

// parseList gives each item the kind and version that a list leaves out, so that it looks as it does in an event.
func parseList(body []byte) (Listing, error) {
	list, err := decode[struct {
		Header
		Items []json.RawMessage `json:"items"`
	}](body)
	if err != nil {
		return Listing{}, err
	}
	typed, err := json.Marshal(metav1.TypeMeta{Kind: strings.TrimSuffix(list.Kind, "List"), APIVersion: list.APIVersion})
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Version: list.Metadata.ResourceVersion}
	for _, item := range list.Items {
		header, err := decode[Header](item)
		if err != nil {
			return Listing{}, err
		}
		if header.Kind == "" && header.Metadata.Name != "" && list.Kind != "" {
			item = slices.Concat(bytes.TrimSuffix(typed, []byte("}")), []byte(","), item[1:])
		}
		listing.Items = append(listing.Items, Item{header.Metadata, item})
	}
	return listing, nil
}

func parseTable(body []byte) (Listing, error) {
	table, err := decode[struct {
		Header
		Columns []metav1.TableColumnDefinition `json:"columnDefinitions"`
		Rows    []json.RawMessage              `json:"rows"`
	}](body)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Version: table.Metadata.ResourceVersion, Columns: table.Columns}
	for _, raw := range table.Rows {
		row, err := decode[struct {
			Object Header `json:"object"`
		}](raw)
		if err != nil {
			return Listing{}, err
		}
		listing.Items = append(listing.Items, Item{row.Object.Metadata, raw})
	}
	return listing, nil
}

// parseChange reads the object of an event, as a listing of one.
func (s Source) parseChange(object []byte) (Listing, error) {
	if s.AsTable {
		return parseTable(object)
	}
	header, err := decode[Header](object)
	return Listing{Version: header.Metadata.ResourceVersion, Items: []Item{{header.Metadata, object}}}, err
}
