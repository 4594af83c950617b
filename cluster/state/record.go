package state

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// Record is a metadata.Change, a sequencer.Change or a sequencer.Transition.
type Record any

// kinds gives each record its stored number. Never reuse one.
var kinds = []reflect.Type{
	1:  reflect.TypeFor[*metadata.RegisterNode](),
	2:  reflect.TypeFor[*metadata.FenceNode](),
	3:  reflect.TypeFor[*metadata.UnregisterNode](),
	4:  reflect.TypeFor[*metadata.CreateTopic](),
	5:  reflect.TypeFor[*metadata.AddPartitions](),
	6:  reflect.TypeFor[*metadata.DeleteTopic](),
	7:  reflect.TypeFor[*metadata.SetTopicConfigs](),
	8:  reflect.TypeFor[*metadata.SetBrokerConfigs](),
	9:  reflect.TypeFor[*metadata.ReserveProducerIDs](),
	10: reflect.TypeFor[*metadata.UpdateReplicas](),
	11: reflect.TypeFor[*metadata.ElectLeaders](),
	12: reflect.TypeFor[*metadata.Reassign](),
	13: reflect.TypeFor[*sequencer.Commit](),
	14: reflect.TypeFor[*sequencer.Trim](),
	15: reflect.TypeFor[*sequencer.ExpireProducers](),
	16: reflect.TypeFor[*sequencer.BeginJob](),
	17: reflect.TypeFor[*sequencer.Swap](),
	18: reflect.TypeFor[*sequencer.EndJob](),
	19: reflect.TypeFor[*sequencer.Retain](),
	20: reflect.TypeFor[*sequencer.Reclaim](),
	21: reflect.TypeFor[*sequencer.Fence](),
	22: reflect.TypeFor[*sequencer.HoldReclaiming](),
	23: reflect.TypeFor[*sequencer.Mark](),
	24: reflect.TypeFor[*metadata.AlterClientQuota](),
	25: reflect.TypeFor[*metadata.ReportVolumes](),
	26: reflect.TypeFor[*metadata.SetGroupConfigs](),
	27: reflect.TypeFor[*metadata.SetNamespace](),
	28: reflect.TypeFor[*metadata.SwapTables](),
	29: reflect.TypeFor[*metadata.ReportTable](),
	30: reflect.TypeFor[*metadata.AlterUser](),
	31: reflect.TypeFor[*metadata.SeedUsers](),
	32: reflect.TypeFor[*metadata.CreateACLs](),
	33: reflect.TypeFor[*metadata.DeleteACLs](),
	34: reflect.TypeFor[*metadata.ReportHolds](),
	35: reflect.TypeFor[*metadata.SetTokenKey](),
	36: reflect.TypeFor[*metadata.RaiseFormat](),
	37: reflect.TypeFor[*sequencer.ClaimTransactions](),
	38: reflect.TypeFor[*metadata.MarkStore](),
	40: reflect.TypeFor[*metadata.PublishDefaults](),
	43: reflect.TypeFor[*metadata.NoteRetention](),
	48: reflect.TypeFor[*metadata.CheckDeletedTopic](),
	49: reflect.TypeFor[*metadata.RetryTable](),
	50: reflect.TypeFor[*sequencer.Advance](),
	51: reflect.TypeFor[*sequencer.Upload](),
	52: reflect.TypeFor[*metadata.SealPartitions](),
	53: reflect.TypeFor[*sequencer.HandOver](),
	54: reflect.TypeFor[*sequencer.PlaceReplicas](),
	55: reflect.TypeFor[*sequencer.Resume](),
	56: reflect.TypeFor[*metadata.RegisterSchema](),
	57: reflect.TypeFor[*metadata.DeleteSchemas](),
	58: reflect.TypeFor[*metadata.AdjustRegistry](),
	59: reflect.TypeFor[*metadata.SecureSchemas](),
	60: reflect.TypeFor[*metadata.StartMirror](),
	61: reflect.TypeFor[*metadata.SteerMirror](),
	62: reflect.TypeFor[*metadata.ReportMirror](),
	63: reflect.TypeFor[*metadata.NoteMirrored](),
	64: reflect.TypeFor[*metadata.FollowACLs](),
	65: reflect.TypeFor[*metadata.FollowQuotas](),
	66: reflect.TypeFor[*sequencer.Promote](),
	67: reflect.TypeFor[*sequencer.Hurry](),
	68: reflect.TypeFor[*sequencer.Excuse](),
}

var (
	// Equal values must give equal bytes, so that nodes can compare their states.
	encoding = must(cbor.CoreDetEncOptions().EncMode())
	// Whatever was encoded must decode: clients may put any bytes in a string. A field that this
	// build does not know may change what a record does, so it is an error.
	decoding = must(cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}.DecMode())
)

// Needs returns the oldest format that has a record's kind and all the fields that are set in it. A
// record that can need more than the first says so with a method of this name.
func Needs(record Record) metadata.Format {
	if gated, ok := record.(interface{ Needs() metadata.Format }); ok {
		return gated.Needs()
	}
	return metadata.Format1
}

// Allowed refuses a record that some of the cluster's nodes could not read. Those would stop at it, so
// it must not be proposed. The record that raises the format checks the nodes for itself.
func Allowed(image *metadata.Image, record Record) error {
	if _, raises := record.(*metadata.RaiseFormat); raises {
		return nil
	}
	return image.Require(Needs(record), "this change")
}

// Encode returns a record as raft carries it: the format that it needs, the kind, then CBOR.
func Encode(record Record) []byte {
	kind := slices.Index(kinds, reflect.TypeOf(record))
	if kind <= 0 {
		panic(fmt.Sprintf("%T is not a record", record))
	}
	return append([]byte{byte(Needs(record)), byte(kind)}, must(encoding.Marshal(record))...)
}

// decode puts every failure down to a newer release, as raft's checksums have ruled out damage.
func decode(payload []byte) (Record, error) {
	if len(payload) < 2 {
		return nil, fmt.Errorf("metadata record of %d bytes: %w", len(payload), metadata.ErrUnknownFormat)
	}
	format, kind := metadata.Format(payload[0]), int(payload[1])
	if format > metadata.NewestFormat || kind >= len(kinds) || kinds[kind] == nil {
		return nil, fmt.Errorf("metadata record of format %d and kind %d: %w", format, kind, metadata.ErrUnknownFormat)
	}
	record := reflect.New(kinds[kind].Elem()).Interface()
	if err := decoding.Unmarshal(payload[2:], record); err != nil {
		return nil, fmt.Errorf("metadata record of format %d and kind %d: %w: %w", format, kind, metadata.ErrUnknownFormat, err)
	}
	if needed := Needs(record); needed > metadata.NewestFormat {
		return nil, fmt.Errorf("metadata record of format %d and kind %d: %w", needed, kind, metadata.ErrUnknownFormat)
	}
	return record, nil
}

// must is for calls that fail only on a type that this package got wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
