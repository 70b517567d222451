package api

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/api/discovery"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/wire"
)

// serveDescription serves the paths that describe the API: the index, discovery and OpenAPI. Each reply has an ETag.
func (h *Handler) serveDescription(r *request, path string) error {
	catalog, err := h.Registry.AwaitCatalog(r.context())
	if err != nil {
		return err
	}
	if err := r.acquireSlot(h.reads); err != nil {
		return err
	}
	switch root, rest, _ := strings.Cut(path, "/"); root {
	case "":
		err = serveIndex(r, catalog)
	case "api", "apis":
		err = serveDiscovery(r, catalog, strings.Split(path, "/"))
	case "openapi":
		err = h.serveOpenAPI(r, catalog, rest)
	default:
		err = pathNotFound()
	}
	if err != nil {
		return err
	}
	if err := r.checkReadOnly(); err != nil { // only now, so that a path which does not exist is a 404 for every method
		return err
	}
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(r.reply.Body))
	r.writer.Header().Set("ETag", tag)
	r.writer.Header().Add("Vary", "Accept")
	if strings.Contains(r.http.Header.Get("If-None-Match"), tag) {
		r.reply.Code = http.StatusNotModified
		r.reply.Body = r.reply.Body[:0]
	}
	return nil
}

func serveIndex(r *request, catalog *resources.Catalog) error {
	text, err := json.MarshalIndent(discovery.Index(catalog), "", "  ")
	r.replyBytes(runtime.ContentTypeJSON, text)
	return err
}

func serveDiscovery(r *request, catalog *resources.Catalog, segments []string) (err error) {
	var offer wire.Offer
	if len(segments) == 1 {
		offer.Views = []wire.View{wire.Discovery}
	}
	if err := r.negotiateReply(offer); err != nil {
		return err
	}
	var document runtime.Object
	if r.format.View == wire.Discovery {
		document = discovery.Aggregated(catalog, segments[0])
	} else {
		document = discovery.Lookup(catalog, segments, r.http.Host)
	}
	if document == nil {
		return pathNotFound()
	}
	r.reply.Body, err = r.format.AppendValue(r.reply.Body, document)
	return err
}

func (h *Handler) serveOpenAPI(r *request, catalog *resources.Catalog, path string) error {
	document, contentType := h.openAPI.Lookup(catalog, path, r.http.Header.Get("Accept"))
	if document == nil {
		return pathNotFound()
	}
	if contentType == "" {
		return apistatus.New(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "ask for "+runtime.ContentTypeJSON)
	}
	body, err := document()
	r.replyBytes(contentType, body)
	return err
}
