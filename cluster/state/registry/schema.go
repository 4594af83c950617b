package registry

import (
	"crypto/sha256"
	"fmt"

	"github.com/google/uuid"
)

// ID is a schema's number, as a record's frame carries it. 0 stands for none.
type ID int32

// GUID is a schema's other name, which a record's header may carry.
type GUID [16]byte

// String returns the GUID in the form of a UUID.
func (g GUID) String() string { return uuid.UUID(g).String() }

// Digest is the hash of all that a schema means.
type Digest [sha256.Size]byte

// Schema is what an id names. It never changes once it is registered.
type Schema struct {
	ID   ID     `cbor:"1,keyasint,omitempty"`
	GUID GUID   `cbor:"2,keyasint"`
	Type string `cbor:"3,keyasint"` // AVRO, PROTOBUF or JSON.
	Text string `cbor:"4,keyasint"`
	// References names versions that exist for as long as this schema does.
	References []Reference `cbor:"5,keyasint,omitempty"`
	// Metadata and Rules are JSON objects that are kept for clients, or are empty.
	Metadata string `cbor:"6,keyasint,omitempty"`
	Rules    string `cbor:"7,keyasint,omitempty"`
	// Digest is the result of Sum. The proposer works it out, so that Apply need not.
	Digest Digest `cbor:"8,keyasint"`
}

// Reference says which version a name in a schema's text stands for.
type Reference struct {
	Name    string `cbor:"1,keyasint"`
	Subject string `cbor:"2,keyasint"`
	Version int32  `cbor:"3,keyasint"`
	// ID is that of the version's schema. After a permanent deletion the same version can come to be another.
	ID ID `cbor:"4,keyasint"`
}

// Place returns the version that is referred to.
func (r Reference) Place() Place { return Place{Subject: r.Subject, Version: r.Version} }

// Sum returns the digest of a schema whose references are in this state. It leaves out the id and the GUID.
func (s *State) Sum(schema *Schema) Digest {
	hash := sha256.New()
	for _, part := range []string{schema.Type, schema.Text, schema.Metadata, schema.Rules} {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	for _, ref := range schema.References {
		fmt.Fprintf(hash, "%q%q%d:%x", ref.Name, ref.Subject, ref.Version, s.Schema(ref.ID).Digest)
	}
	return Digest(hash.Sum(nil))
}

// referenceOverheadBytes is about what a reference takes in memory besides its names.
const referenceOverheadBytes = 128

// Bytes returns the schema's size, as the limits count it.
func (s *Schema) Bytes() int {
	bytes := len(s.Text) + len(s.Metadata) + len(s.Rules)
	for _, ref := range s.References {
		bytes += len(ref.Name) + len(ref.Subject) + referenceOverheadBytes
	}
	return bytes
}
