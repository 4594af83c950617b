package lab

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
)

// ObjectKind is a kind of object in the bucket.
type ObjectKind string

// The kinds of object.
const (
	WALObject       ObjectKind = "wal"
	CompactedObject ObjectKind = "compacted"
	TableMetadata   ObjectKind = "table-metadata"
	ManifestList    ObjectKind = "manifest-list"
	Manifest        ObjectKind = "manifest"
	DataFile        ObjectKind = "data-file"
	MetadataCopy    ObjectKind = "metadata-copy"
)

// KindOf returns the kind of the object with a key, or "" for one of no such kind.
func KindOf(key string) ObjectKind {
	inTable, suffix := strings.Contains(key, "/tables/"), path.Ext(key)
	switch {
	case inTable && strings.HasSuffix(key, ".metadata.json"):
		return TableMetadata
	case inTable && strings.HasPrefix(path.Base(key), "snap-"):
		return ManifestList
	case inTable && suffix == ".avro":
		return Manifest
	case inTable && suffix == ".parquet":
		return DataFile
	case strings.Contains(key, "/wal/") && suffix == "":
		return WALObject
	case strings.Contains(key, "/compacted/") && suffix == ".parquet":
		return CompactedObject
	case suffix == ".snapshot", suffix == ".tail":
		return MetadataCopy
	}
	return ""
}

// FlipByte damages one byte. Half of the time that is among the first or the last few, where formats
// keep their versions, lengths and footers.
func FlipByte(data []byte) {
	const edgeBytes = 16
	at := rand.IntN(len(data))
	switch rand.IntN(4) {
	case 0:
		at %= edgeBytes
	case 1:
		at = len(data) - 1 - at%edgeBytes
	}
	data[at] ^= 1 << rand.IntN(8)
}

// serveFlipped answers a GET with one byte wrong, if spoils wants that for its key.
func (s *Store) serveFlipped(id int, w http.ResponseWriter, r *http.Request, spoils func(key string) bool) {
	answer := httptest.NewRecorder()
	s.forward(id, answer, r)
	_, key := s.dialect.classify(r)
	if key != "" && answer.Code < http.StatusMultipleChoices && answer.Body.Len() > 0 && spoils(key) {
		FlipByte(answer.Body.Bytes())
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()) // The node may be dead.
}
