package resources

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coracle/coracle/resources/internal/core"
)

func TestAPanicOverASecretGoesOnWithoutItsText(t *testing.T) {
	defer func() {
		if cause := recover(); cause == nil || strings.Contains(fmt.Sprint(cause), "canary") {
			t.Fatalf("the panic is %v", cause)
		}
	}()
	var err error
	defer (&Request{Resource: newResource(core.Secrets())}).beDiscreet(&err)
	panic("cannot merge canary")
}
