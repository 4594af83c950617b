package schemas

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
)

// ErrNoSubject marks a subject of which the registry says that it has no versions.
var ErrNoSubject = errors.New("the registry has no such subject")

// Written is a schema as its author registered it, for callers that make their own sense of it.
type Written struct {
	Type, Text string
	References []Import // Direct or not. Each comes after those that it needs.
}

// Import is a reference's text, under the name that its referrer has for it.
type Import struct{ Name, Text string }

// Number returns the id's number, or false if it is a GUID.
func (id ID) Number() (uint32, bool) { return id.number, !id.isGUID }

// Written fetches the texts behind an id in a topic's records. Its errors are those of Schema, and nothing is cached.
func (r *Registry) Written(ctx context.Context, id ID, topic string) (*Written, error) {
	if id.number > math.MaxInt32 {
		return nil, fmt.Errorf("schema %s %w", id, ErrImpossible)
	}
	f := fetch{client: r.client, budgetBytes: maxSchemaBytes}
	root, err := f.schema(ctx, id, topic)
	if err != nil {
		return nil, fmt.Errorf("schema %s %w", id, err)
	}
	return f.written(root), nil
}

// LatestWritten fetches the id and the texts of a subject's latest version.
func (r *Registry) LatestWritten(ctx context.Context, subject string) (uint32, *Written, error) {
	f := fetch{client: r.client, budgetBytes: maxSchemaBytes}
	latest, err := f.get(ctx, "/subjects/"+url.PathEscape(subject)+"/versions/latest", isNotFound)
	if errors.Is(err, errDenied) {
		return 0, nil, fmt.Errorf("%w as %.300q", ErrNoSubject, subject)
	}
	if err == nil {
		err = f.addReferences(ctx, latest, contextPrefix(subject))
	}
	if err != nil {
		return 0, nil, fmt.Errorf("the schema of subject %.300q %w", subject, err)
	}
	return latest.ID, f.written(latest), nil
}

func (f *fetch) written(root source) *Written {
	w := &Written{Type: root.Type, Text: root.Text}
	for _, ref := range f.references {
		w.References = append(w.References, Import{Name: ref.name, Text: ref.Text})
	}
	return w
}

// MessageFinder reads a Protobuf record's message indexes. It returns the full names of the messages that they may
// mean, the likeliest first, and the message's bytes.
type MessageFinder func(frame Frame) (names []string, body []byte, err error)

// MessageFinder returns the finder for a Protobuf schema.
func (w *Written) MessageFinder() (MessageFinder, error) {
	var references []source
	for _, ref := range w.References {
		references = append(references, source{name: ref.Name, Text: ref.Text})
	}
	compiled, err := compileProtobuf(source{Text: w.Text}, references)
	if err != nil {
		return nil, err
	}
	return func(frame Frame) (names []string, body []byte, err error) {
		path, body, err := messagePath(frame)
		if err != nil {
			return nil, nil, err
		}
		for _, message := range compiled.(*protoSchema).candidates(path) {
			names = append(names, message.name[1:])
		}
		if len(names) == 0 {
			return nil, nil, errMessageIndexes
		}
		return names, body, nil
	}, nil
}
