package registrar

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/compaction/lake/schema"
)

// Draft is a schema as a client sends it.
type Draft struct {
	Subject string
	Type    string // Empty means AVRO.
	Text    string
	// References have no ids yet, and may name the version registry.Latest.
	References []registry.Reference
	// Metadata and Rules are JSON. Left out or null, they are those of the subject's latest version.
	Metadata, Rules json.RawMessage
	Normalize       bool

	// ID and GUID are set only in an import. Version is 0 for the next.
	ID      registry.ID
	GUID    registry.GUID
	Version int32
}

// candidate is a draft that has been parsed.
type candidate struct {
	registry.Schema
	parsed *schema.Schema
	// hasMetadata and hasRules say that the draft gave them, if only as an empty object.
	hasMetadata, hasRules bool
}

// prepare parses a draft. It may refer to soft-deleted versions only if deleted is set.
func prepare(state *registry.State, draft *Draft, deleted bool) (*candidate, error) {
	if size := len(draft.Text); size > registry.MaxSchemaBytes {
		return nil, registry.Refuse(registry.SchemaTooLarge, "the schema takes %d bytes, and the limit is %d", size, registry.MaxSchemaBytes)
	}
	c := &candidate{Schema: registry.Schema{ID: draft.ID, Type: cmp.Or(draft.Type, string(schema.Avro)), Text: draft.Text}}
	var err error
	c.References, err = resolve(state, draft.References, deleted)
	if err != nil {
		return nil, err
	}
	c.Metadata, c.hasMetadata, err = canonicalObject("metadata", draft.Metadata)
	if err != nil {
		return nil, err
	}
	c.Rules, c.hasRules, err = canonicalObject("ruleSet", draft.Rules)
	if err != nil {
		return nil, err
	}
	c.parsed, err = Parse(state, &c.Schema)
	if err != nil {
		return nil, registry.Refuse(registry.InvalidSchema, "Invalid schema: %.2000s", err.Error())
	}

	c.Text = c.parsed.Text()
	always := state.SettingsOf(draft.Subject).Normalize
	if draft.Normalize || (always != nil && *always && draft.ID == 0) {
		c.Text = c.parsed.Normalized()
		slices.SortStableFunc(c.References, func(a, b registry.Reference) int { return cmp.Compare(a.Name, b.Name) })
	}
	return c, nil
}

// resolve gives each reference the number and the id of its version.
func resolve(state *registry.State, references []registry.Reference, deleted bool) ([]registry.Reference, error) {
	var resolved []registry.Reference
	for _, ref := range references {
		subject := state.Subject(ref.Subject)
		version, err := subject.Find(ref.Version, deleted && ref.Version != registry.Latest)
		if err != nil {
			return nil, registry.Refuse(registry.InvalidSchema,
				"Invalid schema: the reference %.200q names version %d of %.200q, which the registry does not have",
				ref.Name, ref.Version, ref.Subject)
		}
		ref.Version, ref.ID = version.Number, version.ID
		resolved = append(resolved, ref)
	}
	return resolved, nil
}

// canonicalObject writes a JSON object so that equal ones have equal text. An empty one has none.
func canonicalObject(field string, given json.RawMessage) (text string, isGiven bool, err error) {
	if len(given) == 0 {
		return "", false, nil
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(given))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil {
		return "", false, registry.Refuse(registry.InvalidSchema, "Invalid schema: %s must be an object", field)
	}
	maps.DeleteFunc(object, func(_ string, value any) bool { return value == nil })
	if len(object) == 0 {
		return "", object != nil, nil
	}
	encoded, err := json.Marshal(object)
	return string(encoded), true, err
}

// matches reports whether a stored schema is the candidate. Serializers know nothing of metadata and rules, so
// those count only if the draft gave them.
func (c *candidate) matches(stored *registry.Schema) bool {
	isSame := c.Type == stored.Type && c.Text == stored.Text && slices.Equal(c.References, stored.References)
	return isSame && (!c.hasMetadata || c.Metadata == stored.Metadata) && (!c.hasRules || c.Rules == stored.Rules)
}

// Parse parses a schema whose references are in a state.
func Parse(state *registry.State, stored *registry.Schema) (*schema.Schema, error) {
	graph := sources{state: state, byID: map[registry.ID]*schema.Source{}}
	return schema.Parse(graph.of(stored))
}

// sources gathers a schema's references, each once.
type sources struct {
	state *registry.State
	byID  map[registry.ID]*schema.Source
}

func (s sources) of(stored *registry.Schema) *schema.Source {
	source := &schema.Source{Type: schema.Type(stored.Type), Text: stored.Text}
	for _, ref := range stored.References {
		if s.byID[ref.ID] == nil {
			s.byID[ref.ID] = s.of(s.state.Schema(ref.ID))
		}
		source.References = append(source.References, schema.Reference{Name: ref.Name, Source: s.byID[ref.ID]})
	}
	return source
}
