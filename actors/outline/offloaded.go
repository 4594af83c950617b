package outline

import (
	"context"
	"slices"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// offloaded is a classic partition whose leader outlines only its log. The rest comes from this node's own
// copy of the body's index, which may be far too large to send.
type offloaded struct {
	// index is from before the leader was asked.
	index sequencer.Index
	// uploading is false if the topic has stopped that.
	uploading bool
}

// leaderLookups adds, to the offsets whose age is wanted, the one at which the log's outline is to be cut.
func (p offloaded) leaderLookups(offsets []batch.Offset) []batch.Offset {
	return append(spread(offsets, msg.MaxLookups-1), p.index.End)
}

// join makes the partition's outline from its leader's. Offsets that the leader no longer has on its disk are
// looked up in the bucket, for as long as reads are left.
func (o *Outliner) join(ctx context.Context, p offloaded, log lag.Outline, offsets []batch.Offset, reads *int) lag.Outline {
	outline := lag.OutlineTiers(p.index, log, p.uploading)
	if len(offsets) == 0 {
		return outline
	}
	localStart := log.End
	if len(log.Units) > 0 {
		localStart = log.Units[0].Base
	}
	// To the leader, the offsets before its log look like a stretch without records.
	local := slices.DeleteFunc(log.Marks, func(mark lag.Mark) bool { return mark.Offset < localStart })
	older, _ := slices.BinarySearch(offsets, localStart)
	outline.Marks = append(o.lookUpInBody(ctx, p.index, outline.Notes, offsets[:older], reads), local...)
	return outline
}
