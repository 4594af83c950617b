package jsonschema

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// digest is equal for two values that differ at most in the order of their objects' members.
type digest [sha256.Size]byte

// digests remembers the digest of each object, so that nested combinations read their contents only once.
type digests map[*jsontree.Object]digest

func (known digests) of(tree any) digest {
	switch tree := tree.(type) {
	case []any:
		summary := []byte("[")
		for _, element := range tree {
			part := known.of(element)
			summary = append(summary, part[:]...)
		}
		return sha256.Sum256(summary)
	case *jsontree.Object:
		if found, ok := known[tree]; ok {
			return found
		}
		summary := []byte("{")
		for _, key := range slices.Sorted(slices.Values(tree.Keys)) {
			summary = fmt.Appendf(summary, "%q%x", key, known.of(tree.Values[key]))
		}
		known[tree] = sha256.Sum256(summary)
		return known[tree]
	}
	return sha256.Sum256([]byte(jsontree.Compact(tree)))
}
