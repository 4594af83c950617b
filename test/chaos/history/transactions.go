package history

// The kinds of operation that concern transactions and tables.
const (
	// Stage is a Send in a Transaction, or on its own if that is empty, to a topic that is read with
	// read_committed. It has a Key only if the topic is compacted.
	Stage Kind = "stage"
	// StageOffset commits an Offset for a Group in a Transaction. A group's offsets only rise.
	StageOffset Kind = "stage-offset"
	// Decide ends a Transaction. It is OK if a commit was acknowledged, Unknown if one was only asked
	// for, and Failed if none was. One that is Fenced was asked for after a successor had started.
	Decide Kind = "decide"
	// Observe is the Entries that read_committed gave a Client, From one offset up to Offset. It is
	// Final if all writes had stopped and the cluster had healed, and then has the HighWatermark.
	Observe Kind = "observe"
	// Recall is the stable Offset of a Group, -1 for none.
	Recall Kind = "recall"
	// Rows is the Entries of a partition in its table in the end, and its dead Letters.
	Rows Kind = "rows"
	// Upserted is the Entries of all of a topic's partitions in the end, and the State of its table.
	Upserted Kind = "upserted"
)
