package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tablestate"
)

type tableDescription struct {
	tablestate.State
	// DuckDB is SQL that queries the table, a statement a line.
	DuckDB []string `json:"duckdb"`
}

// describeTable returns nil for a topic that has no table.
func describeTable(configs map[string]kadm.Config) (*tableDescription, error) {
	config, described := configs[settings.TableStateKey]
	if !described {
		return nil, nil
	}
	d := &tableDescription{}
	if err := json.Unmarshal([]byte(config.MaybeValue()), &d.State); err != nil {
		return nil, fmt.Errorf("read the broker's %s: %w", settings.TableStateKey, err)
	}
	d.DuckDB = d.State.DuckDB()
	return d, nil
}

func (d *tableDescription) print(w io.Writer) {
	row(w)
	row(w, "Table", d.Name)
	row(w, "Catalog", d.Catalog)
	row(w, "Warehouse", d.Warehouse)
	row(w, "Pending", plural(int(d.Pending), "offset"))
	if d.Lost > 0 {
		row(w, "Lost", plural(int(d.Lost), "offset")+", deleted before the table had read them")
	}
	d.printLetters(w)
	d.printColumns(w)
	if d.Problem != "" {
		row(w, "Problem", printable(d.Problem))
	}
	if len(d.DuckDB) > 0 {
		fmt.Fprintf(w, "\n-- In DuckDB:\n%s\n", strings.Join(d.DuckDB, "\n"))
	}
}

func (d *tableDescription) printLetters(w io.Writer) {
	if d.DeadLetters == nil || d.RestValues == nil {
		row(w, "Dead letters", "not counted until the cluster has format 2")
		return
	}
	letters := fmt.Sprint(*d.DeadLetters)
	if *d.DeadLetters > 0 {
		letters += ", in " + d.Name + metadata.DeadLetterSuffix
	}
	if d.Retrying {
		letters += ", being retried"
	}
	row(w, "Dead letters", letters)
	if d.DeadLetterReason != "" {
		row(w, "Latest reason", printable(d.DeadLetterReason))
	}
	if *d.RestValues > 0 {
		row(w, "In _rest", plural(int(*d.RestValues), "value")+" that no column holds")
	}
}

func (d *tableDescription) printColumns(w io.Writer) {
	if widening := d.Widening; widening != nil {
		progress := fmt.Sprintf("%d of %s done, and new rows wait", widening.FilesDone, plural(int(widening.Files), "file"))
		if widening.Columns != "" {
			progress = printable(widening.Columns) + ": " + progress
		}
		row(w, "Widening", progress)
	}
	for _, line := range d.NumberedColumns {
		row(w, "Name clash", printable(line))
	}
}
