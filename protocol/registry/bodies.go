package registry

import (
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/compaction/lake/schema"
)

// schemaBody is a schema in a request or an answer. Each uses some of the fields.
type schemaBody struct {
	Subject    string          `json:"subject,omitempty"`
	Version    int32           `json:"version,omitempty"`
	ID         registry.ID     `json:"id,omitempty"`
	GUID       string          `json:"guid,omitempty"`
	Type       string          `json:"schemaType,omitempty"`
	References []referenceBody `json:"references,omitempty"`
	Metadata   json.RawMessage `json:"metadata,omitempty"`
	Rules      json.RawMessage `json:"ruleSet,omitempty"`
	Text       string          `json:"schema,omitempty"`
	Deleted    bool            `json:"deleted,omitempty"`
	// MaxID is the highest id that the registry has given out.
	MaxID registry.ID `json:"maxId,omitempty"`
}

type referenceBody struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// draft reads the schema in a request, and checks that the caller may read what it refers to.
func (c call) draft() (*registrar.Draft, error) {
	var body schemaBody
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	if len(body.References) > schema.MaxReferences {
		return nil, registry.Refuse(registry.InvalidSchema, "Invalid schema: it has more than %d references", schema.MaxReferences)
	}
	draft := &registrar.Draft{
		Subject: c.subject(), Type: body.Type, Text: body.Text, Metadata: body.Metadata, Rules: body.Rules,
		Normalize: c.flag("normalize"),
		ID:        max(body.ID, 0), Version: max(body.Version, 0), // Clients write -1 for none.
	}
	if draft.ID != 0 && body.GUID != "" {
		guid, err := uuid.Parse(body.GUID)
		if err != nil {
			return nil, registry.Refuse(registry.InvalidSchema, "Invalid schema: %.60q is not a GUID", body.GUID)
		}
		draft.GUID = registry.GUID(guid)
	}
	for _, given := range body.References {
		ref := registry.Reference{Name: given.Name, Subject: strings.TrimPrefix(given.Subject, registry.DefaultContext), Version: given.Version}
		if err := c.rights.toRead(ref.Subject); err != nil {
			return nil, err
		}
		draft.References = append(draft.References, ref)
	}
	return draft, nil
}

// describe returns a schema in the format that the request asks for.
func (c call) describe(state *registry.State, stored *registry.Schema) (body schemaBody, err error) {
	body = schemaBody{
		GUID: stored.GUID.String(), Text: stored.Text,
		Metadata: json.RawMessage(stored.Metadata), Rules: json.RawMessage(stored.Rules),
	}
	if stored.Type != string(schema.Avro) { // Clients from before there were other types do not know the field.
		body.Type = stored.Type
	}
	for _, ref := range stored.References {
		body.References = append(body.References, referenceBody{Name: ref.Name, Subject: ref.Subject, Version: ref.Version})
	}
	if stored.Type == string(schema.Protobuf) && strings.EqualFold(c.query.Get("format"), "serialized") {
		body.Text, err = c.registrar.Serialize(c.Context(), state, stored)
	}
	return body, err
}

// describeVersion is describe for a version of a subject.
func (c call) describeVersion(state *registry.State, subject string, version registry.Version) (schemaBody, error) {
	if err := c.registrar.Secure(c.Context(), version); err != nil {
		return schemaBody{}, err
	}
	body, err := c.describe(state, state.Schema(version.ID))
	body.Subject, body.Version, body.ID, body.Deleted = subject, version.Number, version.ID, version.Deleted
	return body, err
}
