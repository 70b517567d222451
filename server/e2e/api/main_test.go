// Package api tests the API itself: verbs, encodings, watches, limits, proxying, and the answers recorded from kube-apiserver.
package api

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
