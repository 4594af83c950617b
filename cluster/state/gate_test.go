package state

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/packed"
)

func applyNext(s *State, record Record) error {
	return s.Apply(s.applied+1, Encode(record)).(Outcome).Err
}

func register(t *testing.T, s *State, id metadata.NodeID, format metadata.Format) {
	node := metadata.Node{ID: id, Process: s.applied + 1, Broker: true, Format: format}
	require.NoError(t, applyNext(s, &metadata.RegisterNode{Node: node}))
}

func TestTheFormatRisesOnlyOnceEveryRegisteredNodeAcceptsIt(t *testing.T) {
	s, raise := New(), &metadata.RaiseFormat{To: metadata.Format2}
	require.Nil(t, s.Image().DueRaise())
	register(t, s, 1, metadata.Format2)
	register(t, s, 2, metadata.Format1)
	register(t, s, 3, metadata.Format1)
	require.NoError(t, applyNext(s, &metadata.FenceNode{Node: 3, Epoch: 3, Fenced: true}))

	require.Nil(t, s.Image().DueRaise())
	require.ErrorContains(t, applyNext(s, raise), "nodes [2 3]")
	err := s.Image().Require(metadata.Format2, "this feature")
	require.ErrorIs(t, err, kerr.UnsupportedVersion)
	require.ErrorContains(t, err, "this feature needs format 2, but the cluster has format 1: nodes [2 3]")
	require.EqualValues(t, 1, snapshotOf(t, s)[0])

	register(t, s, 2, metadata.Format2)
	require.Nil(t, s.Image().DueRaise(), "a fenced node may come back")
	require.NoError(t, applyNext(s, &metadata.UnregisterNode{Node: 3}))
	require.Equal(t, raise, s.Image().DueRaise())
	require.NoError(t, applyNext(s, raise))
	require.NoError(t, s.Image().Require(metadata.Format2, "this feature"))

	snapshot, restored := snapshotOf(t, s), New()
	require.EqualValues(t, 2, snapshot[0])
	require.NoError(t, restored.Restore(bytes.NewReader(snapshot)))
	require.Equal(t, metadata.Format2, restored.Image().Format())
}

func TestANodeStopsAtWhatItDoesNotUnderstand(t *testing.T) {
	valid := Encode(&metadata.ReserveProducerIDs{Count: 1})
	with := func(body any) []byte { return append(bytes.Clone(valid[:2]), must(encoding.Marshal(body))...) }
	for name, payload := range map[string][]byte{
		"a newer format":       append([]byte{byte(metadata.NewestFormat + 1)}, valid[1:]...),
		"a new kind":           append([]byte{valid[0], byte(len(kinds))}, valid[2:]...),
		"a new field":          with(map[int]int{1: 1, 99: 1}),
		"a field's new type":   with(map[int]string{1: "one"}),
		"a cut record":         valid[:1],
		"a raise past its own": Encode(&metadata.RaiseFormat{To: metadata.NewestFormat + 1}),
		"a new object format":  Encode(&sequencer.Swap{Object: sequencer.Object{Format: packed.Format + 1}}),
	} {
		t.Run(name, func(t *testing.T) {
			s := New()
			require.ErrorIs(t, s.Apply(7, payload).(Outcome).Err, metadata.ErrUnknownFormat)
			require.Len(t, s.Halted(), 1)
			require.ErrorContains(t, <-s.Halted(), "raft index 7: ")

			require.ErrorIs(t, s.Apply(8, valid).(Outcome).Err, metadata.ErrUnknownFormat)
			require.Zero(t, s.Image().NextProducerID)
			require.ErrorIs(t, s.Snapshot()(&bytes.Buffer{}), metadata.ErrUnknownFormat, "a snapshot would replace the record")
		})
	}
}

// The first release ignores a field that it does not know, and would apply the rest of the record. So
// whatever is not in its list of fields must keep a record out of format 1.
func TestEveryFieldThatTheFirstReleaseLacksNeedsANewerFormat(t *testing.T) {
	listed, err := os.ReadFile("testdata/format1.txt")
	require.NoError(t, err)
	released := map[string]bool{}
	for path := range strings.FieldsSeq(string(listed)) {
		released[path] = true
	}
	for number, kind := range kinds {
		if kind == nil {
			continue
		}
		for path, record := range eachField(t, kind, fmt.Sprint(number)) {
			require.Equal(t, released[path], Needs(record.Interface()) == metadata.Format1, "%s, field %s", kind, path)
			delete(released, path)
		}
	}
	require.Empty(t, released, "these fields must still be read")
}

// eachField returns, for each field at any depth, a value in which only that one is set. A field's
// path is made of its stored keys, or of its positions in arrays.
func eachField(t *testing.T, of reflect.Type, path string) map[string]reflect.Value {
	values := map[string]reflect.Value{}
	wrap := func(inner reflect.Type, path string, put func(outer, inner reflect.Value)) {
		for path, value := range eachField(t, inner, path) {
			values[path] = reflect.New(of).Elem()
			put(values[path], value)
		}
	}
	switch of.Kind() {
	case reflect.Pointer:
		wrap(of.Elem(), path, func(outer, inner reflect.Value) { outer.Set(inner.Addr()) })
	case reflect.Slice:
		wrap(of.Elem(), path, func(outer, inner reflect.Value) { outer.Set(reflect.Append(outer, inner)) })
	case reflect.Map:
		wrap(of.Elem(), path, func(outer, inner reflect.Value) {
			outer.Set(reflect.MakeMap(of))
			outer.SetMapIndex(sample(t, of.Key(), "key"), inner)
		})
	case reflect.Struct:
		for field := range of.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("cbor"), ",")
			if key == "" {
				key = fmt.Sprint(field.Index[0])
			}
			if field.IsExported() {
				wrap(field.Type, path+"."+key, func(outer, inner reflect.Value) { outer.FieldByIndex(field.Index).Set(inner) })
			}
		}
	default:
		values[path] = sample(t, of, path)
	}
	return values
}
