//go:build interop

package e2e

import (
	"testing"
)

func TestInteropDashboard(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(*testing.T){
		"screens": b.testScreens,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}
