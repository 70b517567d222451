package document

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

func decodeProtobuf(body []byte, into runtime.Object) error {
	message, ok := into.(interface{ Unmarshal([]byte) error })
	if !ok {
		return Unsupported(runtime.ContentTypeProtobuf, runtime.ContentTypeJSON, runtime.ContentTypeYAML)
	}
	wrapped, ok := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !ok {
		return malformed("it lacks the four bytes that start Kubernetes protobuf")
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(wrapped); err != nil {
		return Malformed(err)
	}
	counter := protobufCounter{fields: map[reflect.Type]map[protowire.Number]reflect.Type{}}
	if err := counter.count(envelope.Raw, reflect.TypeOf(into)); err != nil {
		return err
	}
	if err := message.Unmarshal(envelope.Raw); err != nil {
		return Malformed(err)
	}
	into.GetObjectKind().SetGroupVersionKind(envelope.GroupVersionKind())
	if path, found := findNonText(reflect.ValueOf(into)); found {
		return malformed(fmt.Sprintf("field %q is not UTF-8 text", strings.TrimPrefix(path, ".")))
	}
	return nil
}

// protobufCounter holds a message to the limits before it is decoded. The Go type tells it which fields are messages.
type protobufCounter struct {
	values int
	fields map[reflect.Type]map[protowire.Number]reflect.Type
}

func (c *protobufCounter) count(message []byte, goType reflect.Type) error {
	for goType.Kind() == reflect.Pointer || goType.Kind() == reflect.Slice {
		goType = goType.Elem()
	}
	if goType == reflect.TypeFor[resource.Quantity]() {
		return checkProtobufQuantity(message)
	}
	if goType.Kind() != reflect.Struct && goType.Kind() != reflect.Map {
		return nil
	}
	fields := c.fieldsOf(goType)
	entries := map[protowire.Number]int{}
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return malformed(protowire.ParseError(length).Error())
		}
		entries[number]++
		if entries[number] > maxEntries {
			return tooManyEntries()
		}
		c.values++
		if c.values > maxValues {
			return tooManyValues()
		}
		if fieldType := fields[number]; fieldType != nil && wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			inner, _ := protowire.ConsumeBytes(message[tagLength:])
			if err := c.count(inner, fieldType); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}

func checkProtobufQuantity(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	_, _, tagLength := protowire.ConsumeTag(message)
	text, length := protowire.ConsumeBytes(message[max(tagLength, 0):])
	if tagLength+length != len(message) || len(costlyNumbers(text)) > 0 {
		return costlyQuantity()
	}
	return nil
}

func (c *protobufCounter) fieldsOf(goType reflect.Type) map[protowire.Number]reflect.Type {
	if goType.Kind() == reflect.Map {
		const entryValue = 2
		return map[protowire.Number]reflect.Type{entryValue: goType.Elem()}
	}
	if c.fields[goType] == nil {
		c.fields[goType] = map[protowire.Number]reflect.Type{}
		for f := range goType.Fields() {
			if tag := strings.Split(f.Tag.Get("protobuf"), ","); len(tag) > 1 {
				if number, err := strconv.ParseInt(tag[1], 10, 32); err == nil {
					c.fields[goType][protowire.Number(number)] = f.Type
				}
			}
		}
	}
	return c.fields[goType]
}
