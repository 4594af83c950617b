package actors

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/compactor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/compaction/catalog"
	"github.com/tarnlog/tarn/compaction/decode"
	"github.com/tarnlog/tarn/compaction/table"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/refusal"
)

// TablesConfig is what a node with an object store needs for tables.
type TablesConfig struct {
	// Warehouse is given the node's store, in which the warehouse lies by default.
	Warehouse func(clusterID string, store object.Store) *catalog.Warehouse
	// CatalogURL is where clients find this node's built-in catalog, or empty if HTTP is off.
	CatalogURL string
	// TokenURL is where its users get their tokens, or empty if it takes none.
	TokenURL string
	// Registry is the schema registry, or nil if there is none.
	Registry *decode.Registry
}

// openLake sets s.lake, unless tables are forbidden. It makes no request.
func (s *System) openLake(store object.Store, copier *backup.Copier) {
	values := s.config.Settings
	kind, timeout := settings.TarnIcebergCatalog.Of(values), settings.TarnIcebergCatalogTimeout.Of(values)
	if kind == settings.NoCatalog {
		return
	}
	s.lake = &table.Lake{Warehouse: s.config.Tables.Warehouse(s.ClusterID(), store)}
	s.lake.Registry = s.config.Tables.Registry
	if kind == settings.BuiltinCatalog {
		raft := catalog.Raft{
			Image: s.state.Image, Barrier: s.quorum.Barrier, Propose: s.Propose, Copy: copier.Reach, Held: s.held,
		}
		s.lake.Catalog = catalog.NewBuiltin(raft, s.lake.Warehouse, timeout)
		return
	}
	config := catalog.OutsideConfig{
		URI: settings.TarnIcebergCatalogURI.Of(values), Name: settings.TarnIcebergCatalogName.Of(values), Token: settings.TarnIcebergCatalogToken.Of(values),
		ClientID: settings.TarnIcebergCatalogClientID.Of(values), ClientSecret: settings.TarnIcebergCatalogClientSecret.Of(values),
		TokenURI: settings.TarnIcebergCatalogTokenURI.Of(values), Scope: settings.TarnIcebergCatalogScope.Of(values), Timeout: timeout,
	}
	if settings.TarnIcebergWarehouse.Of(values) == "" {
		config.PlaceIn = s.lake.Warehouse
	}
	outside := catalog.NewOutside(config)
	s.lake.Catalog = outside
	s.background.Go(func() {
		<-s.ctx.Done()
		outside.Close()
	})
}

// Catalog returns the built-in catalog, or nil if the node has none. Call it once Join has returned.
func (s *System) Catalog() *catalog.Builtin {
	if s.lake == nil {
		return nil
	}
	builtin, _ := s.lake.Catalog.(*catalog.Builtin)
	return builtin
}

// planTable returns the table that a topic's configs ask for, or "". Applying the record checks the rest.
func (v *View) planTable(topic string, configs map[string]string) (string, error) {
	wanted := v.Settings.Topic(configs).Table
	switch {
	case !wanted.Enable:
	case settings.TarnIcebergCatalog.Of(v.Settings) == settings.NoCatalog:
		return "", refusal.New(kerr.InvalidConfig, "%s cannot be true: the brokers have tarn.iceberg.catalog=none", settings.TableKey)
	case wanted.ValueFormat == "registry" && settings.TarnSchemaRegistryURL.Of(v.Settings) == "":
		return "", refusal.New(kerr.InvalidConfig, "iceberg.value.format=registry needs tarn.schema.registry.url on the brokers")
	}
	return wanted.NameFor(topic), nil
}

// describeTable describes a topic's table, if it has one.
func (s *System) describeTable(view *View, topic *Topic, by acl.Client) []settings.Description {
	mayRead := topic.Table != "" && s.Allows(by, acl.Read, acl.Topic(topic.Name))
	if state := s.TableState(view, topic, mayRead); state != nil {
		return []settings.Description{state.Describe()}
	}
	return nil
}

// TableState returns how a topic's table is doing, or nil if it has none. mayRead says whether
// it is for someone who may read the topic's records.
func (s *System) TableState(view *View, topic *Topic, mayRead bool) *settings.TableState {
	if topic.Table == "" || s.config.Store == nil {
		return nil
	}
	values, progress := view.Settings, view.Progress.Get(topic.ID)
	writers := compactor.WritersOfTables(view.Image, s.id, values, compactor.UsesRegistry(topic.Settings))
	state := settings.TableState{
		Name: topic.Table, Lost: progress.Lost, Problem: cmp.Or(writers.Problem, progress.Problem),
		Authentication: "none",
	}
	for p := range topic.Partitions {
		id := topic.PartitionID(int32(p))
		index, _ := s.state.StoredIndex(id)
		cursor := index.TableCursor(view.Progress, id).Next
		state.Pending += int64(max(index.End-cursor, 0)) - topic.Partitions[p].Notes.GapOffsets(cursor, index.End)
	}
	view.describeLetters(&state, topic, mayRead)
	describeColumns(&state, progress, mayRead)
	if s.lake == nil {
		return &state
	}
	state.Catalog, state.Warehouse = s.config.Tables.CatalogURL, s.lake.Warehouse.URL()
	if uri := settings.TarnIcebergCatalogURI.Of(values); uri != "" {
		state.Catalog, state.CatalogName = uri, settings.TarnIcebergCatalogName.Of(values)
		if settings.TarnIcebergCatalogToken.Of(values) != "" {
			state.Authentication = "token"
		} else if settings.TarnIcebergCatalogClientID.Of(values) != "" {
			state.Authentication, state.TokenURI, state.Scope = "oauth2", settings.TarnIcebergCatalogTokenURI.Of(values), settings.TarnIcebergCatalogScope.Of(values)
		}
	} else if s.config.Tables.TokenURL != "" {
		state.Authentication, state.TokenURI = "password", s.config.Tables.TokenURL
	}
	if storage, inBucket := values.EngineStorage(state.Warehouse); inBucket {
		state.S3Endpoint, state.S3Region, state.S3PathStyle = storage.Endpoint, storage.Region, storage.PathStyle
	}
	return &state
}
