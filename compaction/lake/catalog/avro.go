package catalog

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// Tarn writes no data files in Avro, but an engine may. They have no statistics, and their field ids are in
// the schema in their header.

const (
	avroReadBytes = 256 << 10
	// eachItem stands in a path for the elements of an array or the values of a map. No field has that name.
	eachItem = ""
)

// avroFile is an Avro data file whose header has been read.
type avroFile struct {
	*ocf.Reader
	// paths has, by field id, the names that lead from a row to the field.
	paths map[int][]string
}

func (w *Warehouse) openAvro(ctx context.Context, location string, size int64) (*avroFile, error) {
	stored, err := w.section(ctx, location, size)
	if err != nil {
		return nil, err
	}
	// Iceberg lets a name have any letter, where Avro's specification allows only ASCII.
	reader, err := ocf.NewReader(bufio.NewReaderSize(stored, avroReadBytes), ocf.WithSchemaOpts(avro.WithLaxNames(nil)))
	if err != nil {
		return nil, err
	}
	var schema any
	if err := json.Unmarshal(reader.Metadata()["avro.schema"], &schema); err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	file := &avroFile{Reader: reader, paths: map[int][]string{}}
	file.notePaths(schema, nil)
	return file, nil
}

func (f *avroFile) notePaths(schema any, path []string) {
	switch t := schema.(type) {
	case []any: // It is a union.
		for _, branch := range t {
			f.notePaths(branch, path)
		}
	case map[string]any:
		fields, _ := t["fields"].([]any)
		for _, field := range fields {
			member, _ := field.(map[string]any)
			name, _ := member["name"].(string)
			f.noteField(member["field-id"], member["type"], path, name)
		}
		f.noteField(t["element-id"], t["items"], path, eachItem)
		f.noteField(t["value-id"], t["values"], path, eachItem)
	}
}

func (f *avroFile) noteField(id, schema any, parent []string, name string) {
	path := append(slices.Clip(parent), name)
	if number, found := id.(float64); found {
		f.paths[int(number)] = path
	}
	f.notePaths(schema, path)
}

// avroFieldIDs is FieldIDs for an Avro file. It reads only the header.
func (w *Warehouse) avroFieldIDs(ctx context.Context, location string, size int64) (map[int]bool, error) {
	file, err := w.openAvro(ctx, location, size)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if len(file.paths) == 0 {
		return nil, nil
	}
	ids := map[int]bool{}
	for id := range file.paths {
		ids[id] = true
	}
	return ids, nil
}

// avroHasNumbers is hasNumbers for an Avro file.
func (w *Warehouse) avroHasNumbers(ctx context.Context, location string, size int64, id int) (bool, error) {
	file, err := w.openAvro(ctx, location, size)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", location, err)
	}
	defer file.Close()
	path, found := file.paths[id]
	if !found {
		return false, nil
	}
	for {
		var row any
		err := file.Decode(&row)
		if errors.Is(err, io.EOF) {
			return false, nil
		}
		if err != nil {
			return false, fmt.Errorf("read %s: %w", location, err)
		}
		if hasValueAt(row, path) {
			return true, nil
		}
	}
}

func hasValueAt(value any, path []string) bool {
	if len(path) == 0 {
		return value != nil
	}
	members, isObject := value.(map[string]any)
	if path[0] != eachItem {
		return hasValueAt(members[path[0]], path[1:])
	}
	items, _ := value.([]any)
	if isObject {
		items = slices.Collect(maps.Values(members))
	}
	return slices.ContainsFunc(items, func(item any) bool { return hasValueAt(item, path[1:]) })
}
