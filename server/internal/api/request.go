package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
)

// maxWarnings bounds the Warning headers of a reply. A large body can cause thousands.
const maxWarnings = 32

// request is one request and its reply. The steps of Handler.route fill it in.
type request struct {
	http   *http.Request
	writer http.ResponseWriter

	caller     authn.Caller
	query      url.Values
	queryErr   error
	info       requestInfo
	attributes authz.Attributes
	// scope is what the registry is told: the resource, the object's name, the user and the options of a write.
	scope resources.Request

	reply         *wire.Reply
	format        wire.Format
	warnings      []string
	metricsTarget metrics.Target
	// limiter is the one in which the request holds its slot.
	limiter *limit.Limiter
	// writesOwnReply is set by a watch, a proxy or a Route, which uses writer and not reply.
	writesOwnReply bool
}

func (r *request) context() context.Context { return r.http.Context() }

// acquireSlot takes a slot in a limiter, and gives up any that the request had.
func (r *request) acquireSlot(limiter *limit.Limiter) error {
	r.Yield()
	r.limiter = limiter
	return r.Resume(r.context())
}

// Yield gives up the request's slot, as while it waits for a webhook. With Resume it makes a request a resources.Yielder.
func (r *request) Yield() {
	r.reply.Slot.Release()
	r.reply.Slot = nil
}

// Resume takes a slot again.
func (r *request) Resume(ctx context.Context) (err error) {
	r.reply.Slot, err = r.limiter.Acquire(ctx)
	return err
}

// negotiateReply is for a request that is answered with one body.
func (r *request) negotiateReply(offer wire.Offer) error {
	err := r.negotiate(r.http.Header.Get("Accept"), offer)
	r.reply.ContentType = r.format.ContentType()
	return err
}

// negotiate chooses the format of the reply, and of any error from here on.
func (r *request) negotiate(accept string, offer wire.Offer) (err error) {
	if r.format, err = wire.Negotiate(accept, offer); err != nil {
		return err
	}
	r.format.Indent = r.wantsIndent()
	if r.format.View == wire.Table {
		r.format.IncludeObject, err = parseIncludeObject(r.query)
	}
	return err
}

// wantsIndent is true by default for the tools that people read replies in.
func (r *request) wantsIndent() bool {
	if text := r.query.Get("pretty"); text != "" {
		pretty, _ := strconv.ParseBool(text)
		return pretty
	}
	agent := r.http.UserAgent()
	return strings.HasPrefix(agent, "curl") || strings.HasPrefix(agent, "Wget") || strings.HasPrefix(agent, "Mozilla")
}

func (r *request) encoder() wire.Encoder {
	return wire.Encoder{Format: r.format, Representation: r.scope.Representation()}
}

func (r *request) replyRecord(record *sqlstore.Record) (err error) {
	r.reply.Body, err = r.encoder().AppendRecord(r.reply.Body, record)
	return err
}

func (r *request) replyStatus(status *metav1.Status) (err error) {
	format := wire.Format{Encoding: r.format.Encoding, Indent: r.format.Indent}
	r.reply.ContentType = format.ContentType()
	r.reply.Body, err = format.AppendValue(r.reply.Body[:0], apistatus.WithKind(*status))
	return err
}

func (r *request) replyBytes(contentType string, body []byte) {
	r.reply.ContentType = contentType
	r.reply.Body = append(r.reply.Body, body...)
}

// warn adds a Warning header, unless the reply has it already: a write that is retried repeats its warnings.
func (r *request) warn(text string) {
	text = strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, fmt.Sprintf("%.256s", text))
	if len(r.warnings) == maxWarnings || slices.Contains(r.warnings, text) {
		return
	}
	r.warnings = append(r.warnings, text)
	if header, err := utilnet.NewWarningHeader(299, "-", text); err == nil {
		r.writer.Header().Add("Warning", header)
	}
}

func (r *request) checkReadOnly() error {
	if r.http.Method != http.MethodGet && r.http.Method != http.MethodHead {
		return r.methodNotAllowed()
	}
	return nil
}

func (r *request) methodNotAllowed() error {
	return apistatus.New(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		fmt.Sprintf("%.20s is not allowed at this path", r.http.Method))
}

func pathNotFound() error {
	return apistatus.New(http.StatusNotFound, metav1.StatusReasonNotFound, "nothing is served at this path")
}
