package conn

import (
	"math"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// populate sets every field, and gives each list two elements.
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name != "UnknownTags" {
				populate(value)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		populate(v.Index(0))
		populate(v.Index(1))
	case reflect.String:
		v.SetString("name")
	default:
		v.Set(otherThan(v))
	}
}

// elementsOf counts what was decoded.
func elementsOf(v reflect.Value) (count int) {
	switch tags, isTags := v.Interface().(kmsg.Tags); {
	case isTags:
		return tags.Len()
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return elementsOf(v.Elem())
	case v.Kind() == reflect.Struct:
		for _, value := range v.Fields() {
			count += elementsOf(value)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			count += 1 + elementsOf(v.Index(i))
		}
	}
	return count
}

// eachRequest visits every version of every request that is served, with all its fields set.
func eachRequest(server *Server, visit func(request kmsg.Request, l layout)) {
	for key, route := range server.routes {
		for version, l := range route.layouts {
			request := key.Request()
			populate(reflect.ValueOf(request).Elem())
			request.SetVersion(int16(version))
			visit(request, l())
		}
	}
}

func TestEveryRequestsElementsAreCountedBeforeItIsDecoded(t *testing.T) {
	eachRequest(plainServer(t), func(request kmsg.Request, l layout) {
		name := []any{"%s version %d", kmsg.NameForKey(request.Key()), request.GetVersion()}
		body, decoded := request.AppendTo(nil), kmsg.RequestForKey(request.Key())
		decoded.SetVersion(request.GetVersion())
		require.NoError(t, decoded.ReadFrom(body), name...)
		want := elementsOf(reflect.ValueOf(decoded))

		count, err := l.count(body, request.IsFlexible(), math.MaxInt32)
		require.NoError(t, err, name...)
		if request.IsFlexible() { // Tags count too.
			require.GreaterOrEqual(t, count, want, name...)
		} else {
			require.Equal(t, want, count, name...)
		}
		if len(body) > 0 {
			_, err = l.count(body[:len(body)-1], request.IsFlexible(), math.MaxInt32)
			require.Error(t, err, name...) // So the walk ends where the body does.
		}
		if want > 0 {
			_, err = l.count(body, request.IsFlexible(), want-1)
			require.ErrorContains(t, err, "tarn.request.max.elements", name...)
		}
	})
}
