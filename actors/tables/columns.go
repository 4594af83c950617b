package tables

import (
	"fmt"
	"strings"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/compaction/table"
)

// withColumns adds to a table's progress what an append has found about its columns.
func withColumns(progress metadata.TableProgress, outcome *table.Outcome, format metadata.Format) metadata.TableProgress {
	w := outcome.Widening
	if format < metadata.Format2 {
		if w != nil && progress.Problem == "" { // Format 1 has no other place for it.
			progress.Problem = fmt.Sprintf("new rows wait while columns are widened: %d of %d files are done", w.Done, w.Files)
		}
		return progress
	}
	progress.Widening, progress.WidenedFiles, progress.FilesToWiden = "", 0, 0
	if w != nil {
		progress.Widening = shorten(strings.Join(w.Columns, ", "))
		progress.WidenedFiles, progress.FilesToWiden = int64(w.Done), int64(w.Files)
	}
	progress.Displaced = outcome.Displaced
	return progress
}
