package registrar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/storage/batch"
)

// A schema is named by a zero and four bytes of an id, or by a one and sixteen of a GUID.
const (
	idMagic, idFrameBytes     = 0, 5
	guidMagic, guidFrameBytes = 1, 17
)

// Validator checks that the records of one batch name schemas that are registered for their topic. Like
// Confluent's brokers, it does not check that the bytes which follow suit the schema.
type Validator struct {
	state      *registry.State
	topic      string
	key, value part

	// Missed says that a schema was not found, which a state that is out of date could explain.
	Missed bool
}

// part is the check of records' keys, or of their values.
type part struct {
	settings.SchemaCheck
	name   string // "key" or "value".
	header string // The header that may name the schema, in place of a prefix.
	// verdicts has the result for each frame that has been looked up. Most batches have only one.
	verdicts map[string]error
}

// maxVerdicts bounds what a batch of records with many different frames can make a Validator remember.
const maxVerdicts = 1000

// NewValidator returns a validator for one goroutine.
func NewValidator(state *registry.State, topic string, wanted settings.Validation) *Validator {
	return &Validator{
		state: state, topic: topic,
		key:   part{SchemaCheck: wanted.Key, name: "key", header: "__key_schema_id", verdicts: map[string]error{}},
		value: part{SchemaCheck: wanted.Value, name: "value", header: "__value_schema_id", verdicts: map[string]error{}},
	}
}

// Check returns why a record is refused, or nil. A null key or value always passes.
func (v *Validator) Check(record batch.Record) error {
	if err := v.checkPart(&v.key, record.Key, record.Headers); err != nil {
		return err
	}
	return v.checkPart(&v.value, record.Value, record.Headers)
}

func (v *Validator) checkPart(p *part, content []byte, headers []batch.Header) error {
	if !p.On || content == nil {
		return nil
	}
	for _, header := range slices.Backward(headers) {
		if string(header.Key) == p.header {
			if header.Value != nil {
				content = header.Value
			}
			break
		}
	}
	frame := frameOf(content)
	verdict, known := p.verdicts[string(frame)]
	if known {
		return verdict
	}
	verdict = v.lookUp(p, frame)
	if len(p.verdicts) < maxVerdicts {
		p.verdicts[string(frame)] = verdict
	}
	return verdict
}

// frameOf returns the bytes that name a schema, or nil.
func frameOf(content []byte) []byte {
	switch {
	case len(content) >= idFrameBytes && content[0] == idMagic:
		return content[:idFrameBytes]
	case len(content) >= guidFrameBytes && content[0] == guidMagic:
		return content[:guidFrameBytes]
	}
	return nil
}

func (v *Validator) lookUp(p *part, frame []byte) error {
	if frame == nil {
		return errors.New("its " + p.name + " names no schema, which confluent." + p.name + ".schema.validation requires")
	}
	id := registry.ID(binary.BigEndian.Uint32(frame[1:]))
	ids, named := []registry.ID{id}, fmt.Sprint(uint32(id))
	if frame[0] == guidMagic {
		guid := registry.GUID(frame[1:])
		ids, named = slices.Collect(v.state.IDsOf(guid)), guid.String()
	}
	if slices.ContainsFunc(ids, func(id registry.ID) bool { return v.isRegistered(p, id) }) {
		return nil
	}
	v.Missed = true
	where := "under the subject " + v.topic + "-" + p.name
	switch p.Strategy {
	case settings.RecordNameStrategy:
		where = "under any subject"
	case settings.TopicRecordNameStrategy:
		where = "under a subject " + v.topic + "-<record's name>"
	}
	return fmt.Errorf("its %s names the schema %s, which is not registered %s", p.name, named, where)
}

func (v *Validator) isRegistered(p *part, id registry.ID) bool {
	switch p.Strategy {
	case settings.RecordNameStrategy:
		return v.state.IsLive(id)
	case settings.TopicRecordNameStrategy:
		for subject, live := range v.state.Holders(id) {
			// A record's name has no dash, so the subjects of the topic orders-eu are not those of orders.
			record, ours := strings.CutPrefix(subject, v.topic+"-")
			if live && ours && !strings.Contains(record, "-") {
				return true
			}
		}
		return false
	}
	return v.state.Holds(v.topic+"-"+p.name, id)
}
