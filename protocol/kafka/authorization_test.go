package kafka

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// test/e2e shows, for each request, that its rule keeps a stranger out.
func TestEveryRequestHasAnAuthorizationRule(t *testing.T) {
	for key := range served() {
		assert.NotNil(t, apis[key].rule, key.Name())
	}
	unserved := func(*call, *kmsg.EnvelopeRequest) kmsg.Response { return nil }
	assert.Panics(t, func() { register(unserved, versions{}, nil) })
	assert.Nil(t, apis[kmsg.Envelope])
}

func TestOnlyTheWayInIsPublic(t *testing.T) {
	want := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster}
	assert.ElementsMatch(t, want, requestsUnder(public))
}

func TestAHandlerThatNeverAsksTheAuthorizerServesNobody(t *testing.T) {
	require.NotEmpty(t, requestsUnder(perResource))
	for _, key := range requestsUnder(perResource) {
		answer := func(c *call, response kmsg.Response) func() {
			return func() { perResource(c, key.Request(), func(*call, kmsg.Request) kmsg.Response { return response }) }
		}
		granted, refused := key.Response(), key.Response()
		fill(reflect.ValueOf(granted).Elem(), 0)
		fill(reflect.ValueOf(refused).Elem(), kerr.RequestTimedOut.Code)
		asked := new(call)
		asked.consulted.Store(true)

		assert.PanicsWithValue(t, key.Name()+" was answered without asking the authorizer", answer(new(call), granted))
		assert.NotPanics(t, answer(asked, granted), key.Name())
		assert.NotPanics(t, answer(new(call), refused), "%s may fail before it has anything to ask", key.Name())
		assert.NotPanics(t, answer(new(call), key.Response()), "%s may name nothing", key.Name())
	}
}

func TestARefusalNamesEachItemOfItsRequest(t *testing.T) {
	request := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: 7, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{3, 5}}},
	}}}
	code := kerr.ClusterAuthorizationFailed.Code
	want := []kmsg.WriteTxnMarkersResponseMarker{{ProducerID: 7, Topics: []kmsg.WriteTxnMarkersResponseMarkerTopic{{
		Topic: "t",
		Partitions: []kmsg.WriteTxnMarkersResponseMarkerTopicPartition{
			{Partition: 3, ErrorCode: code}, {Partition: 5, ErrorCode: code},
		},
	}}}}
	response := refuseThroughout(request, kerr.ClusterAuthorizationFailed)
	assert.Equal(t, want, response.(*kmsg.WriteTxnMarkersResponse).Markers)
}

func requestsUnder(wanted rule) (keys []kmsg.Key) {
	for key := range served() {
		if reflect.ValueOf(apis[key].rule).Pointer() == reflect.ValueOf(wanted).Pointer() {
			keys = append(keys, key)
		}
	}
	return keys
}

// fill gives each list of a reply one item, and sets every error code.
func fill(answer reflect.Value, code int16) {
	for field, value := range answer.Fields() {
		switch {
		case field.Name == "ErrorCode":
			value.SetInt(int64(code))
		case listsItems(field.Type):
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
			fill(value.Index(0), code)
		}
	}
}
