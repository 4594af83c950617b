package history

// The kinds of operation that concern mirrors. A copy has the name of its source's topic, so the checks of records,
// transactions and offsets take the two for one partition: what the source acknowledged, the copy must show.
const (
	// Feed is a Send to a source's topic whose start is deleted now and then.
	Feed Kind = "feed"
	// Original is the Entries of a partition at the source, committed or not, From its start to its end Offset.
	// The Final one was taken after the source's last write, and before the promotion.
	Original Kind = "original"
	// Copy is the same of its copy, on the broker that Client names. It is Final if all writes had stopped and the
	// cluster had healed.
	Copy Kind = "copy"
	// Mirror starts the mirror that Client names. It has Ended once all its topics exist.
	Mirror Kind = "mirror"
	// Standing is what a mirror's status says has gone wrong with a topic of one partition. Offset counts the records
	// that it has missed, Value says why it has stopped, and Tombstone that it may lack tombstones.
	Standing Kind = "standing"
	// Promote Starts when the promotion of the mirror that Client names is first asked for, and has one operation for
	// each of its topics. It is OK if a broker has shown it finished. Note has the last refusal.
	Promote Kind = "promote"
)
