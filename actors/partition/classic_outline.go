package partition

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func (a *classic) outline(m *msg.Outline) (lag.Outline, error) {
	l, err := a.leader(msg.AnyEpoch)
	if err != nil {
		return lag.Outline{}, err
	}
	if !l.Established() {
		return lag.Outline{}, refusal.New(kerr.OffsetNotAvailable, "the new leader does not know yet how much is committed")
	}
	outline := lag.OutlineLog(a.log)
	outline.Notes = lag.NotesOf(a.env.State.Image(), a.slot.ID)
	for _, offset := range m.Lookups[:min(len(m.Lookups), msg.MaxLookups)] {
		// A batch that cannot be read goes without a mark. What to do about the damage is for a fetch to decide.
		next, err := a.log.NextRecord(offset)
		if err == nil && next > offset {
			outline.Marks = append(outline.Marks, lag.Mark{Offset: offset, Ms: batch.NoTimestamp, SkipTo: next})
			offset = next
		}
		_ = a.log.HeaderAt(offset, func(header batch.Batch) {
			outline.Marks = append(outline.Marks, lag.MarkOf(offset, header, header.EndOffset()))
		})
	}
	return outline, nil
}
