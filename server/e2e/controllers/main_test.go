// Package controllers tests the built-in controllers and manifests, alone and beside Kubernetes' own controllers.
package controllers

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
