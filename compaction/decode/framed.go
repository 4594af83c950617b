package decode

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/compaction/decode/columns"
	"github.com/tarnlog/tarn/compaction/decode/schemas"
	"github.com/tarnlog/tarn/compaction/decode/tape"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	frameBytes = 5 // A zero, and the schema's id.
	maxPlans   = 1000

	// An id that the registry has denied so many times running is taken as unknown for a moment,
	// so that a flood of bad records is not a flood of requests.
	maxDenials = 10
	denialTime = time.Second
)

type (
	// Registry is a client of a schema registry, with a bounded cache. It is safe for concurrent use.
	Registry = schemas.Registry
	// RegistryConfig says how to reach one.
	RegistryConfig = schemas.Config
)

// NewRegistry returns a client. It connects when a record first needs a schema.
func NewRegistry(config RegistryConfig) *Registry { return schemas.NewRegistry(config) }

// Topic is where values come from.
type Topic struct {
	// Name tells the registry in which of its contexts to look for a schema's id.
	Name string
}

// SetTopic says where the values come from. It is called before the first Add.
func (r *Rows) SetTopic(topic Topic) { r.framed.topic = topic }

// framed is what the registry format remembers from one record to the next.
type framed struct {
	registry *Registry
	topic    Topic
	plans    map[*tape.Type]*columns.Plan
	denied   denial
}

func newFramed(registry *Registry) framed {
	return framed{registry: registry, plans: map[*tape.Type]*columns.Plan{}}
}

// denial is the registry's last refusal of an id.
type denial struct {
	id    uint32
	count int
	at    time.Time
	err   error
}

func (r *Rows) addFramed(ctx context.Context, value []byte, _ []batch.Header) error {
	if len(value) < frameBytes || value[0] != 0 {
		return &Undecodable{Reason: "the value does not start with a zero byte and a schema id"}
	}
	id := binary.BigEndian.Uint32(value[1:])
	schema, err := r.framed.schema(ctx, id)
	if err != nil {
		return err
	}
	declared, err := schema.Parse(value[frameBytes:], &r.tokens)
	if err != nil {
		return undecodable(fmt.Errorf("the value does not match schema %d: %w", id, err))
	}
	plan := r.framed.plans[declared]
	if plan == nil {
		if len(r.framed.plans) >= maxPlans {
			clear(r.framed.plans)
		}
		plan = columns.NewPlan(declared)
		r.framed.plans[declared] = plan
	}
	if schema.IsJSON() {
		return undecodable(r.table.AddJSON(r.tokens, plan))
	}
	return undecodable(r.table.AddDeclared(r.tokens, plan))
}

func (f *framed) schema(ctx context.Context, id uint32) (schemas.Schema, error) {
	if f.denied.id == id && f.denied.count >= maxDenials && time.Since(f.denied.at) < denialTime {
		return nil, f.denied.err
	}
	schema, err := f.registry.Schema(ctx, id)
	if !errors.Is(err, schemas.ErrUnusable) {
		return schema, err
	}
	if f.denied.id != id {
		f.denied = denial{id: id}
	}
	f.denied.count++
	f.denied.at, f.denied.err = time.Now(), undecodable(err)
	return nil, f.denied.err
}
