package metadata

import (
	"maps"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// StoredTables is an image's Catalog, Progress and Deleted as a snapshot holds them, which is among the
// fields of Globals. The two types share one range of field numbers.
type StoredTables struct {
	Catalog  StoredCatalog             `cbor:"12,keyasint,omitempty"`
	Progress map[TopicID]TableProgress `cbor:"13,keyasint,omitempty"`
	Deleted  map[TopicID]*DeletedTopic `cbor:"55,keyasint,omitempty"`
}

// StoredCatalog is a Catalog as a snapshot holds it.
type StoredCatalog struct {
	Namespaces map[string]*Namespace   `cbor:"1,keyasint,omitempty"`
	Tables     map[string]TablePointer `cbor:"2,keyasint,omitempty"`
	Changed    uint64                  `cbor:"3,keyasint,omitempty"`
}

// StoredTables copies what the image knows of tables, for a snapshot.
func (im *Image) StoredTables() StoredTables {
	return StoredTables{
		Catalog: StoredCatalog{
			Namespaces: im.Catalog.Namespaces,
			Tables:     maps.Collect(im.Catalog.Tables.All()),
			Changed:    im.Catalog.Changed,
		},
		Progress: maps.Collect(im.Progress.All()),
		Deleted:  maps.Collect(im.Deleted.All()),
	}
}

// WithTables returns the image with what a snapshot knows of tables.
func (im *Image) WithTables(stored StoredTables) *Image {
	next := *im
	next.Catalog = Catalog{
		Namespaces: stored.Catalog.Namespaces,
		Tables:     persistent.Collect[persistent.Alphabetical](maps.All(stored.Catalog.Tables)),
		Changed:    stored.Catalog.Changed,
	}
	next.Progress = persistent.Collect[TopicOrder](maps.All(stored.Progress))
	next.Deleted = persistent.Collect[TopicOrder](maps.All(stored.Deleted))
	return &next
}
