package decode

import (
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/identity"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
)

const (
	rawFormat      = "raw"
	jsonFormat     = "json"
	connectFormat  = "connect"
	registryFormat = "registry"

	appendMode   = "append"
	upsertMode   = "upsert"
	debeziumMode = "debezium"
)

// The columns that the table fills in some modes.
const (
	// IdentityColumn has Change.Identity, under upsert and debezium.
	IdentityColumn = "_identity"
	// EventColumn has Change.EventNs, under debezium.
	EventColumn = "_event_ns"
)

const rawColumn = "_value"

// Reserved lists the columns that the table fills in every mode. No field gets one of these names.
var Reserved = []string{"_partition", "_kafka_partition", "_offset", "_timestamp", "_key", "_headers", rawColumn, "_topic_id"}

// ReservedUnder lists the columns that the table fills in a mode. They are not among NewRows' known fields.
func ReservedUnder(mode string) []string {
	switch mode {
	case upsertMode:
		return slices.Concat(Reserved, []string{IdentityColumn})
	case debeziumMode:
		return slices.Concat(Reserved, []string{IdentityColumn, EventColumn})
	}
	return slices.Clone(Reserved)
}

// Options is what a topic's configs say about its records.
type Options struct {
	// Topic tells the registry in which of its contexts to look for a schema's id.
	Topic string
	// ValueFormat and KeyFormat are raw, json, connect or registry. An empty KeyFormat is raw.
	ValueFormat, KeyFormat string
	// Mode is append, upsert or debezium. An empty one is append.
	Mode string
	// IDColumns is iceberg.id.columns.
	IDColumns []string
	// TimeFields has the dotted fields that iceberg.partition.by gives to hour(), day(), month() or year().
	TimeFields []string
	// ValueSubject is iceberg.value.subject.
	ValueSubject string
	// Lineage is what the table remembers of its keys' schemas, and learns from the records. Nil begins a new one.
	Lineage *identity.Lineage
	// Registry is needed by the registry format and by ValueSubject.
	Registry *schemas.Registry
}

// Op is what a record does to a table.
type Op int

// The operations.
const (
	Put      Op = iota // Adds a row, which replaces any that has the same identity.
	Delete             // Removes the row that has the identity.
	Truncate           // Removes every row.
	Skip               // Does nothing.
)

// Change is what a record does to a table, and to which row.
type Change struct {
	Op Op
	// Identity is nil in append mode, and for Truncate and Skip. It is valid until the next Add.
	Identity []byte
	// Former is the identity that the row had, if this is a Put for an update that changed its id columns.
	// No event deletes that row, so it has to go with this change. It is nil otherwise.
	Former []byte
	// IsTombstone marks a Delete that is only the tombstone after one of Debezium's, and so has no time of its own.
	IsTombstone bool
	// EventNs is when Debezium made the event: its ts_ns, else ts_us or ts_ms, in nanoseconds. It is 0 if there is none.
	EventNs int64
	// Unavailable has the top-level fields that held Debezium's placeholder, and are null in the row. It is
	// valid until the next Add.
	Unavailable []string
	// Fields is set along with Unavailable, and has every top-level field of the record or its schema, the null ones too.
	// It never changes, and records that have the same fields one after another share it.
	Fields []string
	// Move is the same, and not 0, for the Delete and the Put that Debezium makes of a changed primary key.
	Move uint64
}
