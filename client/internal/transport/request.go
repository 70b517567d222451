package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

const maxStatusBytes = 1 << 20

// Request is by default a GET, and in JSON both ways.
type Request struct {
	Method              string
	Path                string // not escaped
	Query               url.Values
	Accept, ContentType string
	Body                []byte
}

func (r Request) toHTTP(ctx context.Context, target string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, target, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", cmp.Or(r.Accept, runtime.ContentTypeJSON))
	if r.Body != nil {
		request.Header.Set("Content-Type", cmp.Or(r.ContentType, runtime.ContentTypeJSON))
	}
	return request, nil
}

// Path returns the path of a resource's collection, in a namespace unless that is empty, followed by a name and a subresource.
func Path(resource schema.GroupVersionResource, namespace string, subpath ...string) (string, error) {
	segments := []string{"apis", resource.Group, resource.Version}
	if resource.Group == "" {
		segments = []string{"api", resource.Version}
	}
	if namespace != "" {
		segments = append(segments, "namespaces", namespace)
	}
	segments = append(append(segments, resource.Resource), subpath...)
	for _, segment := range segments {
		// Such a name would lead to another object, or to the whole collection.
		if segment == "" || len(rest.IsValidPathSegmentName(segment)) > 0 {
			return "", apierrors.NewBadRequest(fmt.Sprintf("%q cannot be a name", segment))
		}
	}
	return "/" + strings.Join(segments, "/"), nil
}

// Do returns the body of a successful reply. The error for any other reply has an *apierrors.StatusError in it.
// A request that a server fails goes to the next, unless it is a write that may have been applied.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	return tryEachServer(ctx, c, func(server *url.URL) ([]byte, error) {
		if cmp.Or(r.Method, http.MethodGet) == http.MethodGet {
			return c.exchange(ctx, server, r)
		}
		return c.write(ctx, server, r)
	})
}

func (c *Client) exchange(ctx context.Context, server *url.URL, r Request) ([]byte, error) {
	response, err := send(ctx, c.requests, server, r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return nil, ErrorFromResponse(response)
	}
	return io.ReadAll(response.Body)
}

// Call sends a value, unless it is nil, and decodes the reply.
func Call[Reply any](ctx context.Context, c *Client, r Request, value any) (reply Reply, err error) {
	if value != nil {
		if r.Body, err = json.Marshal(value); err != nil {
			return reply, err
		}
	}
	body, err := c.Do(ctx, r)
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}

func send(ctx context.Context, roundTripper http.RoundTripper, server *url.URL, r Request) (*http.Response, error) {
	request, err := newRequest(ctx, server, r)
	if err != nil {
		return nil, err
	}
	response, err := roundTripper.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reaching %s: %w", server, err)
	}
	return response, nil
}

// ErrorFromResponse turns a reply into an *apierrors.StatusError.
// It uses only the status code if the body is not a Status: a proxy may have answered, or the websocket dialer may have truncated it.
func ErrorFromResponse(response *http.Response) error {
	var status metav1.Status
	err := json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&status)
	if err == nil && status.Kind == "Status" && status.Code != 0 {
		return &apierrors.StatusError{ErrStatus: status}
	}
	retryAfter, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	generic := apierrors.NewGenericServerResponse(response.StatusCode, "", schema.GroupResource{}, "", "", retryAfter, true)
	generic.ErrStatus.Message = "the server answered " + response.Status
	return generic
}

// isProxyError is true of a 502 or 503 without a Status. A proxy also gives those when it has passed the request on.
func isProxyError(err error) bool {
	code := Code(err)
	return (code == http.StatusBadGateway || code == http.StatusServiceUnavailable) && apierrors.IsUnexpectedServerError(err)
}
