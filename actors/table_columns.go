package actors

import (
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
)

// describeColumns adds a table's widening and its numbered columns to its state. Their names come
// from records, so they are only for those who may read the topic.
func describeColumns(state *settings.TableState, progress metadata.TableProgress, mayRead bool) {
	if progress.Widening != "" {
		state.Widening = &settings.TableWidening{FilesDone: progress.WidenedFiles, Files: progress.FilesToWiden}
		if mayRead {
			state.Widening.Columns = progress.Widening
		}
	}
	if mayRead {
		state.NumberedColumns = progress.Displaced
	}
}
