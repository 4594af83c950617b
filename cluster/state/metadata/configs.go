package metadata

import (
	"errors"
	"maps"
)

// ErrConflict rejects a change that was computed from metadata that has since changed.
var ErrConflict = errors.New("the metadata changed meanwhile")

// SetTopicConfigs replaces a topic's settings, if they are still From.
type SetTopicConfigs struct {
	Topic TopicID           `cbor:"1,keyasint"`
	From  map[string]string `cbor:"2,keyasint,omitempty"`
	To    map[string]string `cbor:"3,keyasint,omitempty"`
	Table string            `cbor:"4,keyasint,omitempty"` // As To implies.
	// Storage, unless nil, is where the topic wants its records from now on.
	Storage *Storage `cbor:"5,keyasint,omitempty"`
	// DropBodies gives up the records that only the bucket has, if the topic has no more use for a body.
	DropBodies bool `cbor:"6,keyasint,omitempty"`
	// Followed, unless nil, says that the topic's mirror asks, and has the new Origin.Configs.
	Followed *map[string]string `cbor:"7,keyasint,omitzero"`
}

// Needs returns the oldest format that has the fields which are set.
func (s *SetTopicConfigs) Needs() Format {
	if s.Storage != nil || s.DropBodies || s.Followed != nil {
		return Format2
	}
	return Format1
}

func (s *SetTopicConfigs) applyTo(d *draft) (any, error) {
	if err := d.checkTopic(s.Topic); err != nil {
		return nil, err
	}
	if !maps.Equal(d.Topics.Get(s.Topic).Configs, s.From) {
		return nil, ErrConflict
	}
	if s.Followed != nil {
		if !d.Topics.Get(s.Topic).Origin.IsMirrored() {
			return nil, ErrConflict
		}
		d.editOrigin(s.Topic).Configs = *s.Followed
	}
	d.editTopic(s.Topic).Configs = s.To
	d.resetHolds(s.Topic, s.From, s.To)
	if s.Storage != nil {
		d.setStorage(s.Topic, *s.Storage)
	}
	if err := d.setTable(s.Topic, s.Table); err != nil {
		return nil, err
	}
	d.settleCopies(s.Topic, s.DropBodies)
	return nil, nil
}

// SetBrokerConfigs replaces the run-time settings of a broker, or ClusterWide, if they are still From.
type SetBrokerConfigs struct {
	Broker NodeID            `cbor:"1,keyasint"`
	From   map[string]string `cbor:"2,keyasint,omitempty"`
	To     map[string]string `cbor:"3,keyasint,omitempty"`
}

func (s *SetBrokerConfigs) applyTo(d *draft) (any, error) {
	if !maps.Equal(d.Configs[s.Broker], s.From) {
		return nil, ErrConflict
	}
	configs := map[NodeID]map[string]string{}
	maps.Copy(configs, d.Configs)
	if configs[s.Broker] = s.To; len(s.To) == 0 {
		delete(configs, s.Broker)
	}
	d.Configs = configs
	return nil, nil
}

// ReserveProducerIDs takes the next Count producer ids. Its result is the first, an int64.
type ReserveProducerIDs struct {
	Count uint32 `cbor:"1,keyasint"`
}

func (r *ReserveProducerIDs) applyTo(d *draft) (any, error) {
	first := d.NextProducerID
	d.NextProducerID += int64(r.Count)
	return first, nil
}
