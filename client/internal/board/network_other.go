//go:build !linux

package board

import (
	"context"
	"errors"
)

func listAddresses() (Network, error) { return nil, errors.ErrUnsupported }

// Follow works only on Linux.
func Follow(context.Context, func()) error { return errors.ErrUnsupported }
