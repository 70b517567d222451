package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/sqlstore"
)

// writeProtobufList goes through the list twice, because the envelope starts with the length of its content.
func (e Encoder) writeProtobufList(reply *Reply, list List) error {
	const envelopeType, envelopeRaw, listMetadata, listItem = 1, 2, 1, 2
	eachItem := func(visit func([]byte) error) (metav1.ListMeta, error) {
		return list.Pages(func(page *sqlstore.Page) error {
			for i := range page.Records {
				obj, err := e.Representation.Decode(&page.Records[i])
				if err != nil {
					return err
				}
				item, err := marshalProtobuf(e.view(obj))
				if err != nil {
					return err
				}
				if err := visit(appendField(nil, listItem, item)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	var length uint64
	meta, err := eachItem(func(item []byte) error {
		length += uint64(len(item))
		return nil
	})
	if err != nil {
		return err
	}
	head, _ := e.listHead()
	kind, err := (&runtime.TypeMeta{APIVersion: head.APIVersion, Kind: head.Kind}).Marshal()
	if err != nil {
		return err
	}
	metadata, err := meta.Marshal()
	if err != nil {
		return err
	}
	metadata = appendField(nil, listMetadata, metadata)

	body := appendField(append(reply.Body, protobufMagic...), envelopeType, kind)
	body = protowire.AppendVarint(protowire.AppendTag(body, envelopeRaw, protowire.BytesType), length+uint64(len(metadata)))
	reply.Body = slices.Concat(body, metadata)
	_, err = eachItem(func(item []byte) error {
		reply.Body = append(reply.Body, item...)
		return reply.FlushIfLarge()
	})
	return err
}

func appendField(dst []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), content)
}
