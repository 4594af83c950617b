package batch

// RecordsEndBefore returns the offset after the batch's last record below limit, or its base offset if
// it has none there. It decodes the batch only if log compaction has taken records from it; otherwise
// the header is enough.
func (b Batch) RecordsEndBefore(limit Offset) (Offset, error) {
	end := b.BaseOffset()
	if !b.HasGaps() {
		return max(min(b.EndOffset(), limit), end), nil
	}
	err := b.Each(func(record Record) bool {
		if record.Offset < limit {
			end = record.Offset + 1
		}
		return record.Offset < limit
	})
	return end, err
}

// HasGaps reports whether some of the batch's offsets have no record.
func (b Batch) HasGaps() bool { return Offset(b.Count()) < b.EndOffset()-b.BaseOffset() }
