package state

import (
	"bytes"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

var update = flag.Bool("update", false, "rewrite testdata/formats.txt")

// The golden file shows, in CBOR's diagnostic notation, each kind of record and each item of a
// snapshot, with every field set to a value that follows from its name.
func TestStoredFormatsDoNotDrift(t *testing.T) {
	var text strings.Builder
	show := func(heading string, encoded []byte) {
		notation, err := cbor.Diagnose(encoded)
		require.NoError(t, err)
		fmt.Fprintf(&text, "%s\n%s\n\n", heading, notation)
	}
	for _, kind := range kinds {
		if kind == nil {
			continue
		}
		record := sample(t, kind, kind.Elem().Name()).Interface()
		payload := Encode(record)
		show(fmt.Sprintf("format %d, kind %d: %s", payload[0], payload[1], kind.Elem()), payload[2:])
		decoded, err := decode(payload)
		require.NoError(t, err)
		require.Equal(t, record, decoded)
	}
	items := []reflect.Type{
		reflect.TypeFor[snapshotHeader](), reflect.TypeFor[metadata.Topic](), reflect.TypeFor[sequencer.Stored](),
		reflect.TypeFor[registry.Schema](), reflect.TypeFor[registry.Subject](),
	}
	for _, item := range items {
		show("snapshot: "+item.String(), must(encoding.Marshal(sample(t, item, item.Name()).Interface())))
	}

	const golden = "testdata/formats.txt"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(text.String()), 0o644))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	require.Equal(t, string(want), text.String(), "if docs/reference/formats/metadata.md allows the change, run go test ./cluster/state -update")
}

func sample(t testing.TB, of reflect.Type, name string) reflect.Value {
	value, number := reflect.New(of).Elem(), crc32.ChecksumIEEE([]byte(name))%250+1
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[metadata.Format]():
		value.SetUint(uint64(metadata.Format2))
	case value.CanInt():
		value.SetInt(int64(number))
	case value.CanUint():
		value.SetUint(uint64(number))
	case value.CanFloat():
		value.SetFloat(float64(number) / 4)
	case kind == reflect.Bool:
		value.SetBool(true)
	case kind == reflect.String:
		value.SetString(name)
	case kind == reflect.Pointer:
		value.Set(sample(t, of.Elem(), name).Addr())
	case kind == reflect.Array:
		value.Index(0).Set(sample(t, of.Elem(), name))
	case kind == reflect.Slice:
		value.Set(reflect.Append(value, sample(t, of.Elem(), name)))
	case kind == reflect.Map:
		value.Set(reflect.MakeMap(of))
		value.SetMapIndex(sample(t, of.Key(), "key"), sample(t, of.Elem(), name))
	case kind == reflect.Struct:
		for field := range of.Fields() {
			if field.IsExported() {
				value.FieldByIndex(field.Index).Set(sample(t, field.Type, field.Name))
			}
		}
	default:
		t.Fatalf("%s is a %s, which has no stored form", name, of)
	}
	return value
}

func TestARecordThatMakesNoSenseIsNoCauseToPanic(t *testing.T) {
	for _, kind := range kinds {
		if kind == nil {
			continue
		}
		s := New()
		require.NoError(t, applyNext(s, &metadata.RaiseFormat{To: metadata.NewestFormat}))
		require.NotPanics(t, func() {
			s.Apply(2, Encode(reflect.New(kind.Elem()).Interface()))
			require.Empty(t, s.Halted())
			s.Apply(3, Encode(sample(t, kind, "x").Interface()))
		}, "%s", kind)
	}
}

func TestASnapshotThatCannotBeReadLeavesTheStateAlone(t *testing.T) {
	source, s := New(), New()
	source.Apply(1, Encode(&metadata.CreateTopic{Name: "t", Diskless: true, Replicas: make([]metadata.NodeSet, 1)}))
	source.Apply(2, Encode(&sequencer.Commit{Object: sequencer.Object{Bytes: 1}, Batches: []sequencer.Batch{{Length: 1, Records: 1}}}))
	var snapshot bytes.Buffer
	require.NoError(t, source.Snapshot()(&snapshot))
	before := s.Image()

	for length := range snapshot.Len() {
		require.Error(t, s.Restore(bytes.NewReader(snapshot.Bytes()[:length])))
	}
	snapshot.Bytes()[0] = byte(metadata.NewestFormat + 1)
	err := s.Restore(&snapshot)
	require.ErrorIs(t, err, metadata.ErrUnknownFormat)
	require.ErrorContains(t, err, fmt.Sprintf("format %d", metadata.NewestFormat+1))
	require.Same(t, before, s.Image())
}

func TestAStringThatIsNotUTF8SurvivesEncoding(t *testing.T) {
	record := &metadata.SetBrokerConfigs{To: map[string]string{"\xff": "\xc3"}}
	decoded, err := decode(Encode(record))
	require.NoError(t, err)
	require.Equal(t, record, decoded)
}
