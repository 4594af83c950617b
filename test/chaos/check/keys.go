package check

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Keys checks the partitions that are compacted by key: an offset keeps its record, a record goes
// only for a later one of its key or by a trim, and neither a deleted key nor a trimmed record returns.
func Keys(h history.History) []Anomaly {
	var f findings
	for _, h := range byPartition(h) {
		k := keyed{puts: h.Of(history.Put), scans: h.Of(history.Scan), trims: h.Of(history.Trim)}
		k.place(&f)
		if len(k.latest) > 0 && !slices.ContainsFunc(k.scans, func(scan history.Op) bool { return scan.Final }) {
			f.add("unread", ops(h[0]), "no broker served %s in the end", h[0].Partition)
		}
		reported := map[string]bool{}
		for _, scan := range k.scans {
			k.keepLatest(&f, scan, reported)
			k.keepTrimmed(&f, scan)
		}
	}
	return f
}

// keyed is what is known of one partition.
type keyed struct {
	puts, scans, trims history.History

	placed map[string]placement // By value.
	latest map[string]placement // By key.
}

// placement is an entry that was acknowledged or read, with the put that sent it.
type placement struct {
	history.Entry
	put, by history.Op
}

// place learns where each record lies, and reports the claims that contradict each other.
func (k *keyed) place(f *findings) {
	k.placed, k.latest = map[string]placement{}, map[string]placement{}
	puts, seen, byOffset := map[string]history.Op{}, map[history.Entry]bool{}, map[int64]placement{}
	note := func(entry history.Entry, by *history.Op) {
		if seen[entry] {
			return
		}
		seen[entry] = true
		put, sent := puts[entry.Value]
		if !sent || put.Key != entry.Key || put.Tombstone != entry.Tombstone {
			f.add("phantom", ops(*by), "%s=%s was read at offset %d of %s, but never sent there", entry.Key, entry.Value, entry.Offset, by.Partition)
			return
		}
		if put.Outcome == history.Failed {
			f.add("aborted-read", ops(put, *by), "%s was read at offset %d of %s, though its send had definitely failed", entry.Value, entry.Offset, by.Partition)
		}
		if other, taken := byOffset[entry.Offset]; taken {
			f.add("conflict", ops(other.by, *by), "offset %d of %s held both %s and %s", entry.Offset, by.Partition, other.Value, entry.Value)
		}
		if other, again := k.placed[entry.Value]; again {
			f.add("moved", ops(other.by, *by), "%s was at offsets %d and %d of %s", entry.Value, other.Offset, entry.Offset, by.Partition)
		}
		p := placement{entry, put, *by}
		byOffset[entry.Offset], k.placed[entry.Value] = p, p
		if last, known := k.latest[entry.Key]; !known || last.Offset < entry.Offset {
			k.latest[entry.Key] = p
		}
	}
	for _, put := range k.puts {
		if puts[put.Value] = put; put.Outcome == history.OK {
			note(history.Entry{Record: history.Record{Offset: put.Offset, Value: put.Value}, Key: put.Key, Tombstone: put.Tombstone}, &put)
		}
	}
	for _, scan := range k.scans {
		for i, entry := range scan.Entries {
			if note(entry, &scan); i > 0 && entry.Offset <= scan.Entries[i-1].Offset {
				f.add("rewind", ops(scan), "%s gave offset %d of %s after %d", scan.Client, entry.Offset, scan.Partition, scan.Entries[i-1].Offset)
			}
		}
	}
}

// keepLatest checks a scan against each key's last record. One that is not final answers only for
// the offsets that it reached, and may have been too slow to see a tombstone.
func (k *keyed) keepLatest(f *findings, scan history.Op, reported map[string]bool) {
	found := map[string]history.Entry{}
	for _, entry := range scan.Entries {
		found[entry.Key] = entry
	}
	for _, key := range slices.Sorted(maps.Keys(k.latest)) {
		last := k.latest[key]
		got, present := found[key]
		switch {
		case reported[key], got == last.Entry, !scan.Final && last.Offset >= scan.Offset:
		case last.Tombstone:
			if scan.Final && present && !got.Tombstone {
				reported[key] = true
				f.add("resurrected", ops(last.by, scan), "%s was deleted at offset %d of %s, but %s ends with %s from offset %d", key, last.Offset, scan.Partition, scan.Client, got.Value, got.Offset)
			}
		case !k.mayBeGone(last, scan, present):
			reported[key] = true
			f.add("lost-key", ops(last.by, scan), "%s last had %s, at offset %d of %s, but %s did not have that", key, last.Value, last.Offset, scan.Partition, scan.Client)
		}
	}
}

// mayBeGone reports whether a trim, or a put that nobody has seen land, can have removed a value. In
// the end only a tombstone can have done so unseen, and then it has left nothing of the key.
func (k *keyed) mayBeGone(last placement, scan history.Op, keyPresent bool) bool {
	return slices.ContainsFunc(k.trims, func(trim history.Op) bool { return trim.Offset > last.Offset && trim.Start <= scan.End }) ||
		slices.ContainsFunc(k.puts, func(put history.Op) bool {
			if put.Key != last.Key || put.Outcome != history.Unknown || put.Start > scan.End {
				return false
			}
			_, seen := k.placed[put.Value]
			return !seen && (!scan.Final || put.Tombstone && !keyPresent)
		})
}

// keepTrimmed holds only in the end, because a broker that is cut off has not heard of a trim.
func (k *keyed) keepTrimmed(f *findings, scan history.Op) {
	if !scan.Final || len(scan.Entries) == 0 {
		return
	}
	first := scan.Entries[0].Offset
	if i := slices.IndexFunc(k.trims, func(trim history.Op) bool { return trim.Outcome == history.OK && trim.Offset > first }); i >= 0 {
		f.add("untrimmed", ops(k.trims[i], scan), "%s was trimmed to offset %d, but %s still serves %d", scan.Partition, k.trims[i].Offset, scan.Client, first)
	}
}

// Hits counts the steps at which faults really caught a node, as in "put-landed ×2".
func Hits(h history.History) []string {
	var hits []Anomaly
	for _, op := range h.Of(history.Hit) {
		hits = append(hits, Anomaly{Name: op.Value})
	}
	return Tally(hits)
}
