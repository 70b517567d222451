package apps

import (
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// numberIn reads an annotation that stands for a numeric field of an older API version. Without one it returns 0.
func numberIn(obj metav1.Object, key string) (int64, error) {
	text, ok := obj.GetAnnotations()[key]
	if !ok {
		return 0, nil
	}
	return strconv.ParseInt(text, 10, 64)
}

// requireNumberIn treats such an annotation as its field would be treated: with anything but a number, the request is malformed.
func requireNumberIn[T define.Object](key string) func(define.WriteContext, T, T) error {
	return func(_ define.WriteContext, obj, _ T) error {
		if _, err := numberIn(obj, key); err != nil {
			return apierrors.NewBadRequest("the annotation " + key + " must be a whole number")
		}
		return nil
	}
}
