package tables

import (
	"context"
	"fmt"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

// tableRetry is a writer's work on the last request to retry a table's dead letters. Only the goroutine of
// the table's running append touches it.
type tableRetry struct {
	asked    uint64 // The raft index of the request.
	steps    table.Retry
	finished bool
}

// follow takes up the request that an image has for a topic, and reports whether a step is to be made now.
// A later request begins again, as the topic's settings may have changed.
func (r *tableRetry) follow(image *metadata.Image, id metadata.TopicID, t *table.Table) bool {
	progress := image.Progress.Get(id)
	if !progress.Retrying() || image.Topics.Get(id) == nil {
		*r = tableRetry{}
		return false
	}
	if r.asked != progress.RetryAsked {
		*r = tableRetry{asked: progress.RetryAsked, steps: table.Retry{Table: t}}
	}
	// A rebuilt table may have yet to read the records of a deleted topic whose letters are there.
	for deleted := range image.Deleted.Values() {
		if deleted.Topic.Table == t.Name {
			return false
		}
	}
	return !r.finished
}

func (r *tableRetry) step(ctx context.Context, source table.Source) (err error) {
	r.finished, err = r.steps.Step(ctx, source)
	if err != nil {
		return fmt.Errorf("retry the dead letters: %w", err)
	}
	return nil
}
