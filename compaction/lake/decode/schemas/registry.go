// Package schemas reads records in the Confluent wire format: it fetches their Avro, Protobuf or
// JSON schemas from a registry, and parses their bodies on to a tape.
//
// It keeps four faults apart: a record that does not match its schema, an id that the registry does not
// know, a schema that cannot be used, and a registry that does not answer.
package schemas

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const cachedSchemas = 1000

var (
	// ErrImpossible marks an id that no registry can have.
	ErrImpossible = errors.New("cannot be used: no registry has ids so large")
	// ErrUnknown marks an id of which the registry says that it has no such schema.
	ErrUnknown = errors.New("cannot be used: the registry does not have it")
	// ErrUnusable marks a schema that the registry has, but that is incomplete or cannot be understood.
	ErrUnusable = errors.New("cannot be used")
)

// Config says how to reach a registry.
type Config struct {
	URL            string         // Or several with commas between them, which serve the same schemas.
	User, Password string         // For basic authentication, if User is set.
	Authorities    *x509.CertPool // Who may sign the registry's certificate. Nil means the system's.
	Timeout        time.Duration  // Of one request. Zero means 10 seconds.
	SkipIDs        []string       // Schemas that no table is to wait for, as ID.String writes them.

	// Transport, if set, carries the requests in place of the network, and Authorities is not used.
	Transport http.RoundTripper
	// Permit, if set, returns why a topic may not use a schema that the registry has.
	Permit func(topic string, id ID) error
}

// Registry fetches schemas, and keeps those used last. It is safe for concurrent use.
type Registry struct {
	client  *client
	skipIDs []string
	permit  func(topic string, id ID) error
	cache   *lru.Cache[cacheKey, Schema]
}

// cacheKey has the topic, since the same number means different schemas in different contexts.
type cacheKey struct {
	id    ID
	topic string
}

// NewRegistry returns a client. It connects when first asked for a schema.
func NewRegistry(config Config) *Registry {
	cache, _ := lru.New[cacheKey, Schema](cachedSchemas) // Fails only for a size below 1.
	return &Registry{client: newClient(config), skipIDs: config.SkipIDs, permit: config.Permit, cache: cache}
}

// Skips says whether the operator has given up on a schema, should it be unknown or unusable.
func (r *Registry) Skips(id ID) bool { return slices.Contains(r.skipIDs, id.String()) }

// Schema returns the schema that an id means in a topic's values. An error that is none of this package's
// is an outage. No failure is remembered.
func (r *Registry) Schema(ctx context.Context, id ID, topic string) (Schema, error) {
	if id.number > math.MaxInt32 { // A registry would answer as it does a wrong URL, and so for ever.
		return nil, fmt.Errorf("schema %s %w", id, ErrImpossible)
	}
	key := cacheKey{id, topic}
	if schema, ok := r.cache.Get(key); ok {
		return schema, nil
	}
	f := fetch{client: r.client, budgetBytes: maxSchemaBytes}
	root, err := f.schema(ctx, id, topic)
	if err != nil {
		return nil, fmt.Errorf("schema %s %w", id, err)
	}
	if r.permit != nil {
		if err := r.permit(topic, id); err != nil {
			return nil, fmt.Errorf("schema %s %w: %w", id, ErrUnusable, err)
		}
	}
	// A reference that is gone matters only if a type comes from it. In a JSON Schema, that would not show.
	schema, err := compile(root, f.references)
	if f.missing != nil && (err != nil || schema.IsJSON()) {
		err = f.missing
	}
	if err != nil {
		return nil, fmt.Errorf("schema %s %w: %w", id, ErrUnusable, err)
	}
	r.cache.Add(key, schema)
	return schema, nil
}
