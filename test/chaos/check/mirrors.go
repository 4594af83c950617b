package check

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Mirrors checks that a copy has the source's records at the source's offsets and no others, that it takes no writes
// until it is promoted, and that its mirror reports no harm which the source did not cause.
//
// Records, Transactions and Commits do the rest, since they take a copy and its source for one partition.
func Mirrors(h history.History) []Anomaly {
	var f findings
	var started time.Duration
	for _, start := range h.Of(history.Mirror) {
		started = max(started, start.End)
	}
	for _, h := range byPartition(h) {
		if len(h.Of(history.Original)) == 0 {
			continue
		}
		f.compareCopies(h)
		f.judgePromotion(h)
		f.judgeStandings(h, started)
	}
	return f
}

func isFinal(op history.Op) bool { return op.Final }

func (f *findings) compareCopies(h history.History) {
	originals, copies := h.Of(history.Original), h.Of(history.Copy)
	last := originals[len(originals)-1]
	if !last.Final || !slices.ContainsFunc(copies, isFinal) {
		f.add("unread", ops(last), "%s was not read in the end, at the source or in its copy", last.Partition)
		return
	}
	known := map[int64]history.Entry{}
	for _, original := range originals {
		for _, entry := range original.Entries {
			known[entry.Offset] = entry
		}
	}
	for _, read := range copies {
		f.refuseStrangers(read, last, known)
		f.requireOriginals(read, last)
		if read.Final && read.From < last.From {
			f.add("untrimmed", ops(read, last), "%s starts %s at offset %d, and the source at %d", read.Client, read.Partition, read.From, last.From)
		}
	}
}

// refuseStrangers reports the first record of a read that the source did not have at its offset. A record with a key
// may have been compacted away before the source was read. Transactions holds it to its acknowledgement.
func (f *findings) refuseStrangers(read, last history.Op, known map[int64]history.Entry) {
	for _, entry := range read.Entries {
		original, seen := known[entry.Offset]
		if entry.Offset >= last.Offset || original == entry || !seen && entry.Key != "" {
			continue
		}
		f.add("miscopied", ops(read, last), "%s had %s at offset %d of %s, where the source had %q",
			read.Client, entry.Value, entry.Offset, read.Partition, original.Value)
		return
	}
}

// requireOriginals reports the first record that the source kept to the end, and that a read passed over. A final read
// answers for the whole partition. The copy may have compacted a record with a key away, which Transactions judges.
func (f *findings) requireOriginals(read, last history.Op) {
	found := map[int64]bool{}
	for _, entry := range read.Entries {
		found[entry.Offset] = true
	}
	for _, entry := range last.Entries {
		due := read.Final || read.From <= entry.Offset && entry.Offset < read.Offset
		if due && entry.Key == "" && !found[entry.Offset] {
			f.add("uncopied", ops(read, last), "%s lacks %s, which the source has at offset %d of %s", read.Client, entry.Value, entry.Offset, read.Partition)
			return
		}
	}
}

func (f *findings) judgePromotion(h history.History) {
	promotions := h.Of(history.Promote)
	if len(promotions) == 0 || promotions[0].Outcome != history.OK {
		f.add("unpromoted", append(promotions, h[0]), "%s was never promoted", h[0].Partition)
	}
	for _, send := range h.Of(history.Send) {
		early := len(promotions) == 0 || send.End < promotions[0].Start
		if send.Intrudes && send.Outcome == history.OK && early {
			f.add("unrefused", ops(send), "%s took %s before its promotion was asked for", send.Partition, send.Value)
		}
	}
}

// judgeStandings allows no partition to stop, as the source never loses a record, and none to lack tombstones, as the
// source keeps those for a day.
func (f *findings) judgeStandings(h history.History, started time.Duration) {
	for _, standing := range h.Of(history.Standing) {
		if standing.Value != "" {
			f.add("halted", ops(standing), "the mirror of %s stopped: %s", standing.Partition, standing.Value)
		}
		if standing.Tombstone {
			f.add("false-gap", ops(standing), "%s is said to lack tombstones, which the source still has", standing.Partition)
		}
		if most := mostMissed(h, started, standing.End); standing.Offset > most {
			f.add("false-gap", ops(standing), "%s is said to have missed %d records, but the source had deleted only %d that it was not seen to have",
				standing.Partition, standing.Offset, most)
		}
	}
}

// mostMissed counts the offsets that the source was asked to delete between two times, before any read had shown that
// the copy reached them.
func mostMissed(h history.History, from, until time.Duration) (count int64) {
	copies := h.Of(history.Copy)
	var settled int64 // Every offset below it is copied, deleted before the mirror began, or counted.
	for _, trim := range h.Of(history.Trim) {
		for _, read := range copies {
			if read.End < trim.Start {
				settled = max(settled, read.Offset)
			}
		}
		if from < trim.End && trim.Start < until {
			count += max(trim.Offset-settled, 0)
		}
		settled = max(settled, trim.Offset)
	}
	return count
}
