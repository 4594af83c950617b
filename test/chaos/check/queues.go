package check

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Queues checks that a share group is given every record until it is accepted, rejected or over its limit, that no
// delivery goes to two members, and that a record never comes again once its member was told that it is finished.
func Queues(h history.History) []Anomaly {
	var f findings
	for _, h := range byPartition(h) {
		if len(h.Of(history.Passed)) == 0 {
			continue
		}
		settles := map[int64]history.History{}
		for _, settle := range h.Of(history.Settle) {
			for _, lock := range settle.Locks {
				settles[lock.Offset] = append(settles[lock.Offset], settle)
			}
		}
		f.finishAll(h, settles, f.deliverOnce(h, settles))
	}
	return f
}

// lastDelivery is the one with the highest count that was seen of a record.
type lastDelivery struct {
	count int16
	start time.Duration
}

func (f *findings) deliverOnce(h history.History, settles map[int64]history.History) map[int64]lastDelivery {
	firsts, lasts, values := map[history.Lock]history.Op{}, map[int64]lastDelivery{}, map[int64]string{}
	for _, s := range sightings(h) {
		values[s.Offset] = s.Value
	}
	for _, op := range h.Of(history.Deliver) {
		for _, lock := range op.Locks {
			if value, known := values[lock.Offset]; known && value != lock.Value {
				f.add("conflict", ops(op), "offset %d of %s held %s, and was delivered as %s", lock.Offset, op.Partition, value, lock.Value)
			}
			if first, again := firsts[lock]; again {
				f.add("held-twice", ops(first, op), "delivery %d of offset %d of %s was made twice", lock.Deliveries, lock.Offset, op.Partition)
			}
			if lock.Deliveries > history.DeliveryLimit {
				f.add("redelivered", ops(op), "offset %d of %s was delivered %d times", lock.Offset, op.Partition, lock.Deliveries)
			}
			for _, settle := range settles[lock.Offset] {
				if settle.Outcome == history.OK && settle.End < op.Start {
					f.add("redelivered", ops(settle, op), "offset %d of %s came again after it was finished", lock.Offset, op.Partition)
				}
			}
			firsts[lock] = op
			if lock.Deliveries > lasts[lock.Offset].count {
				lasts[lock.Offset] = lastDelivery{lock.Deliveries, op.Start}
			}
		}
	}
	return lasts
}

func (f *findings) finishAll(h history.History, settles map[int64]history.History, lasts map[int64]lastDelivery) {
	passes := h.Of(history.Passed)
	doubtful := slices.DeleteFunc(h.Of(history.Deliver), func(op history.Op) bool { return op.Outcome != history.Unknown })
	for _, s := range sightings(h) {
		passed := slices.IndexFunc(passes, func(op history.Op) bool { return op.Offset > s.Offset })
		if passed < 0 {
			if final := passes[len(passes)-1]; final.Final {
				f.add("behind", ops(final, *s.by), "group %s stopped at offset %d of %s, short of %d", final.Group, final.Offset, final.Partition, s.Offset)
			}
			return
		}
		last := lasts[s.Offset]
		if last.count == 0 && s.by.Kind == history.Send {
			last.start = s.by.Start
		}
		deliveries := int(last.count)
		for _, op := range doubtful {
			if op.End > last.start && op.Start < passes[passed].End {
				deliveries++
			}
		}
		if len(settles[s.Offset]) == 0 && deliveries < history.DeliveryLimit {
			f.add("dropped", ops(*s.by, passes[passed]), "offset %d of %s was given up after %d deliveries", s.Offset, s.by.Partition, last.count)
		}
	}
}
