package history

// The kinds of operation that concern compaction.
const (
	// Put is a Send to a topic that is compacted by key. It gives Key a Value, or is a Tombstone that
	// Value names.
	Put Kind = "put"
	// Scan is the Entries of such a partition from its start to its end Offset, on the broker that
	// Client names. It is Final if all writes had stopped and the cluster had healed.
	Scan Kind = "scan"
	// Trim deletes a partition's records below Offset.
	Trim Kind = "trim"
	// Inventory has the keys that a cluster's (Client's) partitions had Indexed from Start to End, and
	// those that were Stored under its prefixes meanwhile.
	Inventory Kind = "inventory"
	// Hit says that a fault really caught a node (Client) at the step that Value names.
	Hit Kind = "hit"
)

// Entry is a record with a key that was read at an offset.
type Entry struct {
	Record
	Key       string `json:"key"`
	Tombstone bool   `json:"tombstone,omitempty"`
	// TimestampMs is set only in an Upserted.
	TimestampMs int64 `json:"timestamp,omitempty"`
}
