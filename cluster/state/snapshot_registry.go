package state

import (
	"github.com/fxamacker/cbor/v2"

	"github.com/tarnlog/tarn/cluster/state/registry"
)

// writeRegistry ends a snapshot with an item for each schema, and then for each subject.
func writeRegistry(encoder *cbor.Encoder, state *registry.State) error {
	for schema := range state.Schemas() {
		if err := encoder.Encode(schema); err != nil {
			return err
		}
	}
	for subject := range state.Subjects() {
		if err := encoder.Encode(subject); err != nil {
			return err
		}
	}
	return nil
}

// readRegistry inverts writeRegistry. stored is from the snapshot's header, and may be nil.
func readRegistry(decoder *cbor.Decoder, stored *registry.Stored) (registry.State, error) {
	if stored == nil {
		return registry.State{}, nil
	}
	schemas, err := readItems[*registry.Schema](decoder, stored.Schemas)
	if err != nil {
		return registry.State{}, err
	}
	subjects, err := readItems[*registry.Subject](decoder, stored.Subjects)
	if err != nil {
		return registry.State{}, err
	}
	return registry.Restore(stored, schemas, subjects)
}
