package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// eraOffsets is the distance between the offsets at which a partition goes on after each recovery.
const eraOffsets = 1_000_000_000_000

// eraOf counts the gaps below an offset.
func eraOf(offset int64) int64 { return offset / eraOffsets }

func isWrite(op history.Op) bool { return op.Kind == history.Send || op.Kind == history.Stage }

// shown returns the records whose offsets an operation told its client.
func shown(op history.Op) []history.Record {
	if isWrite(op) && op.Outcome == history.OK {
		return []history.Record{{Offset: op.Offset, Value: op.Value}}
	}
	records := slices.Clone(op.Records)
	if op.Kind == history.Observe {
		for _, entry := range op.Entries {
			records = append(records, entry.Record)
		}
	}
	return records
}

// lifeAt counts the losses that had ended by a time, and so names the cluster that took a request then.
func lifeAt(losses history.History, at time.Duration) (life int) {
	for life < len(losses) && losses[life].End <= at {
		life++
	}
	return life
}

// writer is a broker between two losses.
type writer struct {
	life   int
	broker int32
}

// horizons has, for each writer, a time before which its objects tell of all that had happened.
//
// Take a write that a broker acknowledged, and a second that was sent to it afterwards and also
// acknowledged. The second's object is in the bucket. Its writer knew of the first's commit, and so of
// every commit before the first was sent.
type horizons map[writer]time.Duration

// findHorizons passes over copied partitions, as a write to a classic one puts no object in the bucket.
func findHorizons(h, losses history.History, copied map[history.Partition]bool) horizons {
	writes := map[writer]history.History{}
	for _, op := range h {
		life := lifeAt(losses, op.Start)
		if isWrite(op) && op.Outcome == history.OK && op.Broker != 0 && !copied[op.Partition] && life == lifeAt(losses, op.End) {
			key := writer{life, op.Broker}
			writes[key] = append(writes[key], op)
		}
	}
	found := horizons{}
	for key, acknowledged := range writes {
		second := slices.MaxFunc(acknowledged, func(a, b history.Op) int { return cmp.Compare(a.Start, b.Start) })
		for _, first := range acknowledged {
			if first.End < second.Start {
				found[key] = max(found[key], first.Start)
			}
		}
	}
	return found
}

// toldOf reports whether an object in the bucket must tell of a commit that a cluster had made by a time.
func (hs horizons) toldOf(life int, by time.Duration) bool {
	for key, at := range hs {
		if key.life == life && by < at {
			return true
		}
	}
	return false
}

// lastOffsetBefore returns the highest offset of a partition that any client had seen by a time.
func lastOffsetBefore(h history.History, p history.Partition, at time.Duration) (offset int64, seen bool) {
	for _, op := range h {
		if op.Partition != p || op.End >= at {
			continue
		}
		for _, record := range shown(op) {
			offset, seen = max(offset, record.Offset), true
		}
	}
	return offset, seen
}
