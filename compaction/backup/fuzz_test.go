package backup

import (
	"bytes"
	"context"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/object"
)

// pieces is a bucket that can only be read.
type pieces struct {
	object.Store
	byKey map[string][]byte
}

func (p pieces) Get(_ context.Context, key string, _ int64, into []byte) error {
	copy(into, p.byKey[key])
	return nil
}

func (p pieces) List(_ context.Context, _ string, visit func(object.Info) error) error {
	for key, data := range p.byKey {
		if err := visit(object.Info{Key: key, Size: int64(len(data))}); err != nil {
			return err
		}
	}
	return nil
}

func FuzzACopyThatLoadsCanBeCopiedAgain(f *testing.F) {
	var snapshot bytes.Buffer
	require.NoError(f, state.New().Snapshot()(&snapshot))
	record := state.Encode(&metadata.CreateTopic{Name: "t", Diskless: true, Replicas: make([]metadata.NodeSet, 1)})
	tail, err := cbor.Marshal([]state.Entry{{Index: 2, Payload: record}})
	require.NoError(f, err)
	first, tailKey := piece{through: 1}.key("c"), piece{after: 1, through: 2}.key("c")
	f.Add(tailKey, append(header(), tail...))
	f.Add(piece{through: 3}.key("c"), append(header(), snapshot.Bytes()...))
	f.Fuzz(func(t *testing.T, key string, content []byte) {
		store := pieces{byKey: map[string][]byte{first: seal(first, append(header(), snapshot.Bytes()...))}}
		store.byKey[key] = seal(key, bytes.Clone(content))
		if loaded, err := Load(t.Context(), store, "c"); err == nil {
			require.Positive(t, loaded.Index)
			require.NoError(t, loaded.State.Snapshot()(new(bytes.Buffer)))
		}
	})
}
