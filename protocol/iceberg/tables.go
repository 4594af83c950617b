package iceberg

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	icetypes "github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

type identifier struct {
	Namespace catalog.Name `json:"namespace"`
	Name      string       `json:"name"`
}

func (id identifier) name() catalog.Name { return append(slices.Clip(id.Namespace), id.Name) }

type loadedTable struct {
	File     string `json:"metadata-location,omitempty"`
	Metadata any    `json:"metadata"` // An ice.Metadata, or its JSON.
	// Config is empty, since it would override what the engine was set up with.
	Config struct{} `json:"config"`
}

func loaded(table *catalog.Table, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return loadedTable{File: table.File, Metadata: table.Metadata}, nil
}

func listTables(c call) (any, error) {
	names, err := c.catalog.Tables(c.Context(), c.namespace())
	identifiers := []identifier{}
	for _, name := range names {
		if c.maySee(name) {
			identifiers = append(identifiers, identifier{Namespace: name[:len(name)-1], Name: name[len(name)-1]})
		}
	}
	return map[string]any{"identifiers": identifiers}, err
}

func loadTable(c call) (any, error) {
	table, text, err := c.catalog.LoadText(c.Context(), c.table())
	if err == nil {
		err = c.mayUse(table, acl.Read)
	}
	if err != nil {
		return nil, err
	}
	return loadedTable{File: table.File, Metadata: json.RawMessage(text)}, nil
}

func createTable(c call) (any, error) {
	var request struct {
		Name       string                         `json:"name"`
		Location   string                         `json:"location"`
		Schema     *icetypes.Schema               `json:"schema"`
		Spec       *icetypes.UnboundPartitionSpec `json:"partition-spec"`
		Order      *ice.UnboundSortOrder          `json:"write-order"`
		Stage      bool                           `json:"stage-create"`
		Properties icetypes.Properties            `json:"properties"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if request.Schema == nil {
		return nil, fmt.Errorf("%w: a table needs a schema", catalog.ErrInvalid)
	}
	name := append(c.namespace(), request.Name)
	if err := cmp.Or(c.mayCreate(name), c.mayPlace(name, request.Location, "")); err != nil {
		return nil, err
	}
	definition := catalog.Definition{Location: request.Location, Schema: request.Schema, Properties: request.Properties}
	if request.Spec != nil {
		definition.Spec = &request.Spec.PartitionSpec
	}
	if request.Order != nil {
		definition.Order = request.Order.SortOrder
	}
	create := c.catalog.Create
	if request.Stage {
		create = c.catalog.Stage
	}
	return loaded(create(c.Context(), name, definition))
}

// registerTable can bring back any table that was dropped, whoever owned it.
func registerTable(c call) (any, error) {
	if err := c.caller.OnCluster(acl.Alter); err != nil {
		return nil, err
	}
	var request struct {
		Name      string `json:"name"`
		File      string `json:"metadata-location"`
		Overwrite bool   `json:"overwrite"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	name := append(c.namespace(), request.Name)
	if request.Overwrite { // That drops the table which has the name.
		if err := c.mayRemove(name, acl.Delete); err != nil && !errors.Is(err, catalog.ErrNoTable) {
			return nil, err
		}
	}
	return loaded(c.catalog.Register(c.Context(), name, request.File, request.Overwrite))
}

type commit struct {
	Identifier   identifier       `json:"identifier"`
	Requirements ice.Requirements `json:"requirements"`
	Updates      ice.Updates      `json:"updates"`
}

func commitTable(c call) (any, error) {
	var request commit
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	change := catalog.Change{Name: c.table(), Requirements: request.Requirements, Updates: request.Updates}
	if err := c.mayCommit(&change); err != nil {
		return nil, err
	}
	return loaded(c.catalog.Commit(c.Context(), change))
}

func commitTransaction(c call) (any, error) {
	var request struct {
		Commits []commit `json:"table-changes"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if len(request.Commits) > maxTransactionTables {
		return nil, fmt.Errorf("%w: a transaction changes at most %d tables", catalog.ErrInvalid, maxTransactionTables)
	}
	var changes []catalog.Change
	for _, commit := range request.Commits {
		change := catalog.Change{Name: commit.Identifier.name(), Requirements: commit.Requirements, Updates: commit.Updates}
		if err := c.mayCommit(&change); err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	_, err := c.catalog.CommitAll(c.Context(), changes)
	return nil, err
}

func dropTable(c call) (any, error) {
	if err := c.mayRemove(c.table(), acl.Delete); err != nil {
		return nil, err
	}
	return nil, c.catalog.Drop(c.Context(), c.table(), strings.EqualFold(c.URL.Query().Get("purgeRequested"), "true"))
}

func renameTable(c call) (any, error) {
	var request struct {
		Source      identifier `json:"source"`
		Destination identifier `json:"destination"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	from, to := request.Source.name(), request.Destination.name()
	if err := cmp.Or(c.mayCreate(to), c.mayRemove(from, acl.Read, acl.Delete)); err != nil {
		return nil, err
	}
	return nil, c.catalog.Rename(c.Context(), from, to)
}
