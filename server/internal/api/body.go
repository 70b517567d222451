package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/limit"
)

const (
	// A body is read in parts, so memory follows what has arrived and not what was announced.
	bodyPartBytes = 32 << 10
	// Decoding takes many times a body's size, so few bodies past minLargeBodyBytes are handled at once.
	minLargeBodyBytes = 4 * bodyPartBytes
)

func (h *Handler) readBody(r *request) (resources.Body, error) {
	mediaType, _, _ := strings.Cut(r.http.Header.Get("Content-Type"), ";")
	body := resources.Body{MediaType: strings.ToLower(strings.TrimSpace(mediaType))}
	announced := r.http.ContentLength
	if announced > resources.MaxBodyBytes {
		return body, bodyTooLarge()
	}
	part := bodyPartBytes
	if announced >= 0 {
		part = min(part, int(announced)+1) // the extra byte finds the end
	}
	interrupt := func() { _ = http.NewResponseController(r.writer).SetReadDeadline(time.Unix(1, 0)) }
	for isLarge := false; ; {
		err := r.reply.Slot.Transfer(func() (err error) {
			body.Data, err = appendPart(body.Data, r.http.Body, part)
			return err
		}, interrupt)
		switch {
		case len(body.Data) > resources.MaxBodyBytes:
			return body, bodyTooLarge()
		case errors.Is(err, io.EOF):
			return body, nil
		case errors.Is(err, limit.ErrStalled):
			return body, err
		case errors.Is(err, os.ErrDeadlineExceeded):
			return body, apistatus.New(http.StatusRequestTimeout, metav1.StatusReasonTimeout,
				fmt.Sprintf("the body did not arrive within the limit of %s", h.StallTimeout))
		case err != nil:
			return body, apierrors.NewBadRequest("the body was cut short: " + err.Error())
		case len(body.Data) >= minLargeBodyBytes && !isLarge:
			isLarge = true
			if err := r.acquireSlot(h.largeBodies); err != nil {
				return body, err
			}
		}
	}
}

// appendPart is io.ReadFull, but tells the end of a body from a connection that broke.
func appendPart(data []byte, from io.Reader, size int) ([]byte, error) {
	data = slices.Grow(data, size)
	for end := len(data) + size; len(data) < end; {
		n, err := from.Read(data[len(data):end])
		data = data[:len(data)+n]
		if err != nil {
			return data, err
		}
	}
	return data, nil
}

func bodyTooLarge() error {
	return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the body is larger than the limit of %d bytes", resources.MaxBodyBytes))
}
