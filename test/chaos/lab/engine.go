package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	iceio "github.com/apache/iceberg-go/io"
	ice "github.com/apache/iceberg-go/table"
)

// engine is an outside engine's way to the tables in the namespace "default". It asks any broker's REST catalog, and
// reads and writes the files itself.
type engine struct{ lab *Lab }

// LoadTable implements iceberg-go's CatalogIO.
func (e engine) LoadTable(_ context.Context, name ice.Identifier) (*ice.Table, error) {
	metadata, location, err := e.call(http.MethodGet, name, nil)
	if err != nil {
		return nil, err
	}
	files := func(ctx context.Context) (iceio.IO, error) { return e.lab.Store.files(ctx, metadata.Location()) }
	return ice.New(name, metadata, location, files, e), nil
}

// CommitTable implements iceberg-go's CatalogIO.
func (e engine) CommitTable(_ context.Context, name ice.Identifier, requirements []ice.Requirement, updates []ice.Update) (ice.Metadata, string, error) {
	body, err := json.Marshal(map[string]any{"requirements": requirements, "updates": updates})
	if err != nil {
		return nil, "", err
	}
	return e.call(http.MethodPost, name, body)
}

func (e engine) call(method string, name ice.Identifier, body []byte) (_ ice.Metadata, location string, err error) {
	n, path := e.lab.Nodes[rand.IntN(len(e.lab.Nodes))], "/iceberg/v1/namespaces/default/tables/"+name[1]
	response, err := e.lab.httpDo(method, n.http, clientUser, path, bytes.NewReader(body))
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", n, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return nil, "", fmt.Errorf("%s: %s: %s", n, path, bytes.TrimSpace(text))
	}
	var loaded struct {
		Location string          `json:"metadata-location"`
		Metadata json.RawMessage `json:"metadata"`
	}
	if err := json.NewDecoder(response.Body).Decode(&loaded); err != nil {
		return nil, "", fmt.Errorf("%s: %s: %w", n, path, err)
	}
	metadata, err := ice.ParseMetadataBytes(loaded.Metadata)
	return metadata, loaded.Location, err
}

func (l *Lab) loadTable(ctx context.Context, name string) (*ice.Table, error) {
	return engine{l}.LoadTable(ctx, []string{"default", name})
}

// CompactTable has iceberg-go rewrite all of an unpartitioned table's files, and reports whether that was committed.
func (l *Lab) CompactTable(ctx context.Context, name string) (compacted bool, err error) {
	table, err := l.loadTable(ctx, name)
	if err != nil {
		return false, err
	}
	tasks, err := table.Scan(ice.WithMaxConcurrency(1)).PlanFiles(ctx)
	if err != nil || len(tasks) == 0 {
		return false, err
	}
	transaction := table.NewTransaction()
	if _, err := transaction.RewriteDataFiles(ctx, []ice.CompactionTaskGroup{{Tasks: tasks}}, ice.RewriteDataFilesOptions{}); err != nil {
		return false, err
	}
	_, err = transaction.Commit(ctx)
	return err == nil, err
}

// TableHasReached returns nil once a table's cursor is at or past an offset in each partition.
func (l *Lab) TableHasReached(ctx context.Context, name string, ends []int64) error {
	table, err := l.loadTable(ctx, name)
	if err != nil {
		return err
	}
	var cursor struct{ Offsets []int64 }
	for key, value := range table.Properties() {
		if strings.HasPrefix(key, "tarn.cursor.") {
			if err := json.Unmarshal([]byte(value), &cursor); err != nil {
				return err
			}
		}
	}
	for p, end := range ends {
		if p >= len(cursor.Offsets) || cursor.Offsets[p] < end {
			return fmt.Errorf("it has read to %v, and the topic's records end at %v", cursor.Offsets, ends)
		}
	}
	return nil
}
