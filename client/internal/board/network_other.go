//go:build !linux

package board

import (
	"context"
	"errors"
)

func listAddresses() (Network, error) { return nil, errors.ErrUnsupported }

// WatchNetwork works only on Linux.
func WatchNetwork(context.Context, func()) error { return errors.ErrUnsupported }
