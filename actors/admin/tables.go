package admin

import (
	"cmp"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/actors/tables"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/auth/authorizer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

// Tables describes topics' tables, and decides who may give a topic one. It is safe for concurrent use.
type Tables struct {
	Node       *local.Node
	Authorizer *authorizer.Authorizer
	HasStore   bool
	Lake       *table.Lake // Nil without a store, or if tables are forbidden.
	// CatalogURL is where clients find this node's built-in catalog, or empty if HTTP is off.
	CatalogURL string
	// TokenURL is where its users get their tokens, or empty if it takes none.
	TokenURL string
}

// describe describes a topic's table, if it has one.
func (t *Tables) describe(view *supervisor.View, topic *supervisor.Topic, by acl.Client) []settings.Description {
	mayRead := topic.Table != "" && t.Authorizer.Allows(by, acl.Read, acl.Topic(topic.Name))
	if state := t.State(view, topic, mayRead); state != nil {
		return []settings.Description{state.Describe()}
	}
	return nil
}

// State returns how a topic's table is doing, or nil if it has none. mayRead says whether
// it is for someone who may read the topic's records. Pending leaves out what a classic partition has yet to
// upload, which only its leader knows.
func (t *Tables) State(view *supervisor.View, topic *supervisor.Topic, mayRead bool) *tablestate.State {
	if topic.Table == "" || !t.HasStore {
		return nil
	}
	values, progress := view.Settings, view.Progress.Get(topic.ID)
	writers := tables.WritersOf(view.Image, t.Node.ID, values, tables.UsesRegistry(topic.Settings))
	state := tablestate.State{
		Name: topic.Table, Lost: progress.Lost, Problem: cmp.Or(writers.Problem, progress.Problem),
		Authentication: "none",
	}
	for p := range topic.Partitions {
		id := topic.PartitionID(int32(p))
		index, _ := t.Node.State.StoredIndex(id)
		cursor := index.TableCursor(view.Progress, id).Next
		state.Pending += int64(max(index.End-cursor, 0)) - topic.Partitions[p].Notes.GapOffsets(cursor, index.End)
	}
	if view.Format() >= metadata.Format2 {
		describeLetters(&state, progress, mayRead)
	}
	describeColumns(&state, progress, mayRead)
	if t.Lake != nil {
		t.describeAccess(&state, values)
	}
	return &state
}

// describeAccess adds to a table's state how engines reach it.
func (t *Tables) describeAccess(state *tablestate.State, values *settings.Values) {
	state.Catalog, state.Warehouse = t.CatalogURL, t.Lake.Warehouse.URL()
	if uri := settings.TarnIcebergCatalogURI.Of(values); uri != "" {
		state.Catalog, state.CatalogName = uri, settings.TarnIcebergCatalogName.Of(values)
		if settings.TarnIcebergCatalogToken.Of(values) != "" {
			state.Authentication = "token"
		} else if settings.TarnIcebergCatalogClientID.Of(values) != "" {
			state.Authentication = "oauth2"
			state.TokenURI, state.Scope = settings.TarnIcebergCatalogTokenURI.Of(values), settings.TarnIcebergCatalogScope.Of(values)
		} else if settings.TarnIcebergCatalogSigningName.Of(values) != "" {
			state.Authentication = "sigv4"
		}
	} else if t.TokenURL != "" {
		state.Authentication, state.TokenURI = "password", t.TokenURL
	}
	if storage, inBucket := values.EngineStorage(state.Warehouse); inBucket {
		state.S3Endpoint, state.S3Region, state.S3PathStyle = storage.Endpoint, storage.Region, storage.PathStyle
	}
}

// describeLetters adds to a table's state what is known of its dead letters and its _rest. The reason may
// quote a record, so it is only for those who may read the topic.
func describeLetters(state *tablestate.State, progress metadata.TableProgress, mayRead bool) {
	state.DeadLetters, state.RestValues = &progress.DeadLetters, &progress.RestValues
	state.MovedLetters, state.Retrying = progress.Moved, progress.Retrying()
	if mayRead {
		state.DeadLetterReason = progress.Reason
	}
}

// describeColumns adds a table's widening and its numbered columns to its state. Their names come
// from records, so they are only for those who may read the topic.
func describeColumns(state *tablestate.State, progress metadata.TableProgress, mayRead bool) {
	if progress.Widening != "" {
		state.Widening = &tablestate.Widening{FilesDone: progress.WidenedFiles, Files: progress.FilesToWiden}
		if mayRead {
			state.Widening.Columns = progress.Widening
		}
	}
	if mayRead {
		state.NumberedColumns = progress.Displaced
	}
}
