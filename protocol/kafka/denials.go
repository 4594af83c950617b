package kafka

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

// These build the replies to requests that are refused whole. They repeat only what the client sent.

// refuseAtTop serves the replies that have an error code of their own, and perhaps a message.
func refuseAtTop(request kmsg.Request, err error) kmsg.Response {
	response := request.ResponseKind()
	setError(reflect.ValueOf(response).Elem(), err)
	return response
}

// refuseThroughout serves the replies whose lists have the same names as their request's. It answers
// each topic, partition or other item, and puts the error wherever there is a field for one.
func refuseThroughout(request kmsg.Request, err error) kmsg.Response {
	response := request.ResponseKind()
	refuseItem(reflect.ValueOf(request).Elem(), reflect.ValueOf(response).Elem(), err)
	return response
}

// namingFields are the fields by which a client tells which of its items an answer is for.
var namingFields = []string{"Topic", "TopicID", "Partition", "ProducerID", "Type", "Name"}

func refuseItem(asked, answer reflect.Value, err error) {
	setError(answer, err)
	if asked.Kind() == reflect.Int32 { // The request lists bare partition numbers.
		answer.FieldByName("Partition").Set(asked)
		return
	}
	for field, value := range answer.Fields() {
		sent := asked.FieldByName(field.Name)
		switch {
		case !sent.IsValid():
		case slices.Contains(namingFields, field.Name):
			value.Set(sent)
		case listsItems(field.Type):
			value.Set(reflect.MakeSlice(field.Type, sent.Len(), sent.Len()))
			for i := range sent.Len() {
				refuseItem(sent.Index(i), value.Index(i), err)
			}
		}
	}
}

func setError(answer reflect.Value, err error) {
	if code := answer.FieldByName("ErrorCode"); code.IsValid() {
		code.SetInt(int64(refusal.Code(err)))
	}
	if message := answer.FieldByName("ErrorMessage"); message.IsValid() {
		message.Set(reflect.ValueOf(refusal.Message(err)))
	}
}

func listsItems(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct
}
