// Package catalog keeps track of Iceberg tables: in the built-in catalog, whose pointers are in raft,
// or in an outside REST catalog. Either way, their files lie in one Warehouse.
//
// Only ErrConflict and ErrInvalid say that a change was refused. After any other error it may have
// been made, or may yet be.
package catalog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// What a catalog refuses with.
var (
	ErrNoTable           = icecatalog.ErrNoSuchTable
	ErrTableExists       = icecatalog.ErrTableAlreadyExists
	ErrNoNamespace       = metadata.ErrNoNamespace
	ErrNamespaceExists   = icecatalog.ErrNamespaceAlreadyExists
	ErrNamespaceNotEmpty = metadata.ErrNamespaceNotEmpty
	// ErrConflict says that one of a commit's requirements does not hold.
	ErrConflict = ice.ErrCommitFailed
	ErrInvalid  = errors.New("invalid request")
)

// Name is the levels of a namespace, followed for a table by its own name.
type Name []string

// ParseName splits a name at its dots.
func ParseName(dotted string) Name { return strings.Split(dotted, ".") }

func (n Name) String() string { return strings.Join(n, ".") }

// Table is one version of a table.
type Table struct {
	ice.Metadata
	Name Name
	// File is the location of the metadata.
	File string
	// Abridged says that older snapshots may be left out. Those that branches and tags name are there.
	Abridged bool
}

// Definition is what a table is created from. Its field ids are assigned afresh.
type Definition struct {
	Location   string // Empty leaves it to the catalog.
	Schema     *iceberg.Schema
	Spec       *iceberg.PartitionSpec
	Order      ice.SortOrder
	Properties iceberg.Properties
}

// Change is a commit to one table.
type Change struct {
	Name         Name
	Requirements []ice.Requirement
	Updates      []ice.Update
	// Abridged says that the change was made from an abridged table, and that the answer may be one.
	Abridged bool
	// ByWriter says that the change is from Tarn's own writer of the table, whose files need no check.
	ByWriter bool
}

// Creates reports whether the change makes a table that was staged.
func (c Change) Creates() bool {
	isCreate := func(r ice.Requirement) bool { return r.GetType() == ice.AssertCreate().GetType() }
	return slices.ContainsFunc(c.Requirements, isCreate)
}

// DecodeUpdate fills a struct from an update's JSON, since iceberg-go does not export the updates' types.
func DecodeUpdate(update ice.Update, into any) error {
	text, err := json.Marshal(update)
	return errors.Join(err, json.Unmarshal(text, into))
}

// Catalog is what keeping a table takes. It is safe for concurrent use.
type Catalog interface {
	// Load returns a table with every commit that was acknowledged before the call.
	Load(ctx context.Context, name Name) (*Table, error)
	// LoadAbridged is Load for a caller that can do with an abridged table.
	LoadAbridged(ctx context.Context, name Name) (*Table, error)
	CreateNamespace(ctx context.Context, name Name, properties map[string]string) error
	Create(ctx context.Context, name Name, definition Definition) (*Table, error)
	Commit(ctx context.Context, change Change) (*Table, error)
	// SetBack mends a table that IsAhead, or says why it cannot.
	SetBack(ctx context.Context, name Name) error
}

// randomBytes is the length of the random end of a table's folder.
const randomBytes = 10

// newLocation returns a folder that no table has had, so that a dropped table's files stay apart.
func (w *Warehouse) newLocation(name Name) string {
	return w.locationStem(name) + strings.ToLower(rand.Text()[:randomBytes])
}

func (w *Warehouse) locationStem(name Name) string {
	const maxFolderBytes = 100
	plain := func(text string) string {
		text = strings.Map(func(r rune) rune {
			if ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z') || ('0' <= r && r <= '9') {
				return r
			}
			return '_'
		}, text)
		return text[:min(len(text), maxFolderBytes)]
	}
	last := len(name) - 1
	return w.url + plain(name[:last].String()) + "/" + plain(name[last]) + "-"
}

// MightChoose reports whether a location is of the kind that the catalog gives a table of that name.
func (b *Builtin) MightChoose(name Name, location string) bool {
	random, begins := strings.CutPrefix(strings.TrimSuffix(location, "/"), b.warehouse.locationStem(name))
	return begins && len(random) == randomBytes && !strings.Contains(random, "/")
}
