//go:build !linux

package sqlite

import (
	"errors"
	"os"
)

// Elsewhere, as in the tests of a program that embeds a server, there is no reserve.

func diskSpace(string) (free, total int64, err error) { return 0, 0, errors.ErrUnsupported }

func allocate(*os.File, int64) error { return errors.ErrUnsupported }

func allocateAhead(string, int64) error { return nil }

func punchHole(*os.File, int64, int64) error { return errors.ErrUnsupported }
