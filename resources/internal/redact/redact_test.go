package redact

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPanicOverASecretGoesOnWithoutItsText(t *testing.T) {
	defer func() {
		if cause := recover(); cause == nil || strings.Contains(fmt.Sprint(cause), "canary") {
			t.Fatalf("the panic is %v", cause)
		}
	}()
	var err error
	defer Errors("Secret", &err)
	panic("cannot merge canary")
}
