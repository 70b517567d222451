package fleet

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/sqlstore"
)

// Forbidden returns a 403 that is about no particular resource.
func Forbidden(format string, args ...any) error {
	return apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf(format, args...))
}

// IsPermanent reports whether a write was refused in a way that trying again would not cure.
func IsPermanent(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// isLostRace reports whether another write came first, or another server has taken a board.
func isLostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, sqlstore.ErrNotOwner)
}
