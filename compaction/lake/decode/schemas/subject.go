package schemas

import (
	"context"
	"errors"
	"fmt"
	"net/url"
)

// Latest returns the newest schema of a subject. An error that is neither ErrUnknown nor ErrUnusable is an outage.
// Nothing is remembered.
func (r *Registry) Latest(ctx context.Context, subject string) (Schema, error) {
	schema, err := r.latest(ctx, subject)
	if err != nil {
		return nil, fmt.Errorf("the subject %q %w", subject, err)
	}
	return schema, nil
}

func (r *Registry) latest(ctx context.Context, subject string) (Schema, error) {
	f := fetch{client: r.client, budgetBytes: maxSchemaBytes}
	root, err := f.get(ctx, "/subjects/"+url.PathEscape(subject)+"/versions/latest", isNotFound)
	if errors.Is(err, errDenied) {
		return nil, ErrUnknown
	}
	if err != nil {
		return nil, err
	}
	if err := f.addReferences(ctx, root, contextPrefix(subject)); err != nil {
		return nil, err
	}
	schema, err := compile(root, f.references)
	if f.missing != nil && (err != nil || schema.IsJSON()) {
		err = f.missing
	}
	if err == nil && schema.Row() == nil {
		err = errors.New("its schema declares no message")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	return schema, nil
}
