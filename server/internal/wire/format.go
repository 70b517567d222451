// Package wire writes objects, lists and watch events in the format that a client asks for.
//
// Negotiate picks a Format from an Accept header, and an Encoder appends stored records in it. In JSON, a record
// is sent as it is stored, without being decoded. A Reply buffers a response, and streams it once it has grown large.
// A Reply belongs to one goroutine; everything else is safe for concurrent use.
package wire

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/munnerz/goautoneg"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/server/internal/apistatus"
)

// Encoding is how a reply is serialized.
type Encoding uint8

// The encodings.
const (
	JSON Encoding = iota
	YAML
	Protobuf
)

// ContentType returns the encoding's media type.
func (e Encoding) ContentType() string {
	return [...]string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf}[e]
}

// View is what a reply shows: the object itself, or the kind that the client names with "as=".
type View string

// The views.
const (
	Object       View = ""
	Table        View = "Table"
	Metadata     View = "PartialObjectMetadata"
	MetadataList View = "PartialObjectMetadataList"
	Discovery    View = "APIGroupDiscoveryList"
)

// Format is the outcome of content negotiation. The zero Format is plain JSON.
type Format struct {
	View View
	// ViewVersion is the apiVersion of the view.
	ViewVersion string
	// IncludeObject is what each row of a table carries.
	IncludeObject metav1.IncludeObjectPolicy
	Encoding      Encoding
	Indent        bool
}

// Offer is what a route can answer with, beside the object itself in JSON or protobuf.
type Offer struct {
	Views  []View
	NoYAML bool
	// NoProtobuf is for a kind that has no protobuf encoding. Its views still do.
	NoProtobuf bool
}

// Negotiate picks the first format in an Accept header that is on offer. Between protobuf
// and JSON of the same quality it picks JSON, which is sent as it is stored.
func Negotiate(accept string, offer Offer) (Format, error) {
	if accept == "" || accept == runtime.ContentTypeJSON || accept == "*/*" {
		return Format{}, nil
	}
	var best Format
	bestQuality := 0.0
	for _, clause := range goautoneg.ParseAccept(accept) {
		format, ok := offer.match(&clause)
		switch {
		case !ok || clause.Q <= 0:
		case bestQuality == 0:
			best, bestQuality = format, clause.Q
		case best.Encoding == Protobuf && clause.Q == bestQuality && clause.SubType == "json" && format.View == best.View:
			best = format
		}
	}
	if bestQuality == 0 {
		return Format{}, apistatus.New(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
			fmt.Sprintf("nothing in Accept: %.200q is served here; ask for %s", accept, runtime.ContentTypeJSON))
	}
	return best, nil
}

func (o Offer) match(clause *goautoneg.Accept) (format Format, ok bool) {
	switch strings.ToLower(clause.Type + "/" + clause.SubType) {
	case "*/*", "application/*", runtime.ContentTypeJSON:
	case runtime.ContentTypeProtobuf:
		format.Encoding = Protobuf
	case runtime.ContentTypeYAML:
		format.Encoding = YAML
	default:
		return format, false
	}
	if format.Encoding == YAML && o.NoYAML {
		return format, false
	}
	format.View = View(clause.Params["as"])
	if format.View == Object {
		return format, format.Encoding != Protobuf || !o.NoProtobuf
	}
	format.ViewVersion = clause.Params["g"] + "/" + clause.Params["v"]
	known := format.ViewVersion == "meta.k8s.io/v1" || format.ViewVersion == "meta.k8s.io/v1beta1"
	if format.View == Discovery {
		known = format.ViewVersion == "apidiscovery.k8s.io/v2"
	}
	return format, known && slices.Contains(o.Views, format.View) && (format.View != Table || format.Encoding != Protobuf)
}

// ContentType returns the Content-Type of a reply in this format.
func (f Format) ContentType() string {
	if f.View == Discovery {
		return f.Encoding.ContentType() + ";g=apidiscovery.k8s.io;v=v2;as=" + string(Discovery)
	}
	return f.Encoding.ContentType()
}
