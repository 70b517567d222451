package wire

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/watchhub"
)

// EventEncoder writes watch events: a line of JSON, or a protobuf message without its length.
type EventEncoder struct {
	Encoder
	// OmitColumns is for every table of a watch but the first.
	OmitColumns bool
}

// Event encodes a change or a bookmark.
func (e EventEncoder) Event(event *watchhub.Event) ([]byte, error) {
	if e.View == Object && event.Type != watch.Bookmark {
		return e.frame(event.Type, len(event.Record.Body), func(dst []byte) ([]byte, error) { return e.AppendRecord(dst, &event.Record) })
	}
	obj, err := e.Representation.Decode(&event.Record)
	if err != nil {
		return nil, err
	}
	if event.EndsInitialEvents {
		obj.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	var value runtime.Object
	if e.View == Table && event.Type == watch.Bookmark {
		// Its object is empty, and so lacks the defaults that cells rely on.
		value = e.table(obj, e.withObject(metav1.TableRow{Cells: make([]any, len(e.Representation.Columns()))}, obj))
	} else {
		value = e.view(obj)
	}
	if table, ok := value.(*metav1.Table); ok && e.OmitColumns {
		table.ColumnDefinitions = nil
	}
	return e.frame(event.Type, 0, func(dst []byte) ([]byte, error) { return e.AppendValue(dst, value) })
}

// Error encodes the event that ends a watch with an error.
func (e EventEncoder) Error(status *metav1.Status) ([]byte, error) {
	return e.frame(watch.Error, 0, func(dst []byte) ([]byte, error) { return e.AppendValue(dst, status) })
}

func (e EventEncoder) frame(kind watch.EventType, sizeHint int, appendObject func([]byte) ([]byte, error)) ([]byte, error) {
	if e.Encoding == Protobuf {
		raw, err := appendObject(nil)
		if err != nil {
			return nil, err
		}
		return (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: raw}}).Marshal()
	}
	const framing = 160
	line := append(slices.Grow([]byte(nil), sizeHint+framing), `{"type":"`...)
	line, err := appendObject(append(append(line, kind...), `","object":`...))
	return append(line, "}\n"...), err
}
