package state

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/registry"
)

// schemaRecord registers a text under a new subject of the same name.
func schemaRecord(text string) *metadata.RegisterSchema {
	schema := registry.Schema{Type: "AVRO", Text: text}
	schema.Digest = new(registry.State).Sum(&schema)
	schema.GUID = registry.GUID(schema.Digest[:16])
	return &metadata.RegisterSchema{Subject: text, Schema: schema}
}

func TestSchemasNeedFormat2AndAreInSnapshots(t *testing.T) {
	s := New()
	register(t, s, 1, metadata.Format1)
	require.ErrorIs(t, applyNext(s, schemaRecord("a")), kerr.UnsupportedVersion)
	require.Nil(t, s.Image().Registry.Stored())

	register(t, s, 1, metadata.Format2)
	require.NoError(t, applyNext(s, &metadata.RaiseFormat{To: metadata.Format2}))
	require.NoError(t, applyNext(s, schemaRecord("a")))
	require.NoError(t, applyNext(s, schemaRecord("b")))
	require.NoError(t, applyNext(s, &metadata.DeleteSchemas{Subject: "a"}))
	require.NoError(t, applyNext(s, &metadata.DeleteSchemas{Subject: "a", Permanent: true}))

	snapshot, restored := snapshotOf(t, s), New()
	require.NoError(t, restored.Restore(bytes.NewReader(snapshot)))
	require.Equal(t, snapshot, snapshotOf(t, restored))
	require.NoError(t, applyNext(restored, schemaRecord("c")))
	require.True(t, restored.Image().Registry.Holds("b", 2))
	require.True(t, restored.Image().Registry.Holds("c", 3))
}

func TestARecoveryFromALogTakesOnlySchemasThatWereCertainlyCommitted(t *testing.T) {
	salvaged := NewSalvaged()
	for i, record := range []Record{
		&metadata.RaiseFormat{To: metadata.Format2}, schemaRecord("acknowledged"), &metadata.SecureSchemas{Through: 2},
		schemaRecord("from a deposed leader"),
	} {
		salvaged.Apply(uint64(i+1), Encode(record))
	}
	s, _, log := salvaged.Split(nil)
	_, err := s.Recover(Remains{Log: log}, 1)
	require.NoError(t, err)

	require.True(t, s.Image().Registry.Holds("acknowledged", 1))
	require.Nil(t, s.Image().Registry.Schema(2))
	require.NoError(t, applyNext(s, schemaRecord("new")))
	require.True(t, s.Image().Registry.Holds("new", 1_000_002))
}
