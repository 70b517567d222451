// Package wire writes objects, lists and watch events in the format that a client asks for.
package wire

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/munnerz/goautoneg"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Encoding is how a reply is serialized.
type Encoding int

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

// View is what a reply shows: the thing itself, or the kind that the client names with "as=".
type View string

// The views.
const (
	Itself       View = ""
	Table        View = "Table"
	Metadata     View = "PartialObjectMetadata"
	MetadataList View = "PartialObjectMetadataList"
	Discovery    View = "APIGroupDiscoveryList"
)

// Format is the outcome of content negotiation. The zero Format is plain JSON.
type Format struct {
	Encoding Encoding
	View     View
	// ViewVersion is the apiVersion of the view.
	ViewVersion string
	// IncludeObject is what each row of a table carries.
	IncludeObject metav1.IncludeObjectPolicy
	Indent        bool
}

// Offer is what a route can answer with, beside the thing itself in JSON or protobuf.
type Offer struct {
	Views  []View
	NoYAML bool
	// NoProtobuf is for a kind that has no such form. Its views still do.
	NoProtobuf bool
}

// Negotiate picks the first format in an Accept header that is on offer. Between protobuf
// and an equally welcome JSON it picks JSON, which is sent as it is stored.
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
		return Format{}, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusNotAcceptable, Reason: metav1.StatusReasonNotAcceptable,
			Message: fmt.Sprintf("nothing in Accept: %.200q is served here; ask for %s", accept, runtime.ContentTypeJSON),
		}}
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
	if format.View = View(clause.Params["as"]); format.View == Itself {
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
