package cli

import (
	"time"

	"github.com/urfave/cli/v2"
)

// ShedStartupCode is an app's Before. A command that keeps running then lets go of the code that only its start needed.
func ShedStartupCode(*cli.Context) error {
	const started = 5 * time.Second
	time.AfterFunc(started, unmapCodePages)
	return nil
}
