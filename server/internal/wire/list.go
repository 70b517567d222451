package wire

import (
	"encoding/json"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/sqlstore"
)

// List is a list that is read as it is written out, so that no more than a page of it is in memory.
type List struct {
	// Pages calls visit with each page, of which there is at least one, and returns the list's metadata.
	// For protobuf it is called twice, and must give the same pages.
	Pages func(visit func(*sqlstore.Page) error) (metav1.ListMeta, error)
	// MayContinue says that the metadata is known only at the end, and so has to follow the items.
	MayContinue bool
}

// listHead is a list without its items.
type listHead struct {
	metav1.TypeMeta
	Metadata *metav1.ListMeta               `json:"metadata,omitempty"`
	Columns  []metav1.TableColumnDefinition `json:"columnDefinitions,omitempty"`
}

func (e Encoder) listHead() (head listHead, itemsField string) {
	head.Kind, head.APIVersion = string(e.View), e.ViewVersion
	switch e.View {
	case Object:
		head.Kind, head.APIVersion = e.Representation.ListKind, e.Representation.GroupVersion.String()
	case Table:
		head.Columns = e.Representation.Columns()
		return head, "rows"
	}
	return head, "items"
}

// WriteList streams a list into a reply.
func (e Encoder) WriteList(reply *Reply, list List) error {
	if e.Encoding == Protobuf {
		return e.writeProtobufList(reply, list)
	}
	head, itemsField := e.listHead()
	text := textListWriter{Format: e.Format, reply: reply}
	meta, err := list.Pages(func(page *sqlstore.Page) error {
		if !text.opened {
			if !list.MayContinue {
				head.Metadata = &metav1.ListMeta{ResourceVersion: strconv.FormatInt(page.Revision, 10)}
			}
			if err := text.open(&head, itemsField); err != nil {
				return err
			}
		}
		for i := range page.Records {
			if err := text.add(func(dst []byte) ([]byte, error) { return e.appendItem(dst, &page.Records[i]) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !list.MayContinue {
		return text.close(nil)
	}
	return text.close(&listHead{Metadata: &meta})
}

func (e Encoder) appendItem(dst []byte, record *sqlstore.Record) ([]byte, error) {
	if e.View == Object {
		return e.Representation.AppendListItem(dst, record)
	}
	obj, err := e.Representation.Decode(record)
	if err != nil {
		return nil, err
	}
	var text []byte
	if e.View == Table {
		text, err = json.Marshal(e.row(obj))
	} else {
		text, err = json.Marshal(e.metadata(obj))
	}
	return append(dst, text...), err
}
