package access

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/resources"
)

// What an agent's token writes through the API is paid for in units, of which it saves up a few.
const (
	writeUnitBytes   = 8 << 10
	writeUnitEvery   = 5 * time.Second
	mostUnitsSavedUp = 30
)

// chargeAllowance limits an agent's writes whatever roles it has, because they wear out the server's card.
func (w *warden) chargeAllowance(obj resources.Object) error {
	units := 1
	if sized, hasSize := obj.(interface{ Size() int }); hasSize {
		units += sized.Size() / writeUnitBytes
	}
	if units > mostUnitsSavedUp {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("an agent may write objects of less than %d bytes", mostUnitsSavedUp*writeUnitBytes))
	}
	if !w.user.writes.AllowN(time.Now(), units) {
		return apierrors.NewTooManyRequests("this agent writes too often", units*int(writeUnitEvery/time.Second))
	}
	return nil
}
