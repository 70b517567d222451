package api

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server/internal/metrics"
)

func TestAPanicIsLoggedWithItsPathAndAnsweredWith500(t *testing.T) {
	var log strings.Builder
	// With no store, the request panics at its first step that needs one.
	server := httptest.NewServer(New(Options{
		Logger: slog.New(slog.NewTextHandler(&log, nil)), Metrics: metrics.New(nil), StallTimeout: time.Minute,
	}))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/api/v1/nodes/a?token=secret", nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	server.Close() // which waits for the handler

	if response.StatusCode != http.StatusInternalServerError {
		t.Errorf("got %s", response.Status)
	}
	if got := log.String(); !strings.Contains(got, "msg=panic path=/api/v1/nodes/a cause=") || strings.Contains(got, "secret") {
		t.Errorf("the log has %q", got)
	}
}
