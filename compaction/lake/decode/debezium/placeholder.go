package debezium

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// Placeholder stands for a large value that an update left unchanged, and that the database did not log.
const Placeholder = "__debezium_unavailable_value"

var (
	// placeholderUUID is the element of an array of UUIDs: Java's UUID.nameUUIDFromBytes of the placeholder.
	placeholderUUID = func() uuid.UUID {
		id := uuid.UUID(md5.Sum([]byte(Placeholder)))
		id[6] = id[6]&0x0f | 0x30 // The version is 3.
		id[8] = id[8]&0x3f | 0x80 // The variant is RFC 4122's.
		return id
	}()
	placeholderUUIDText = placeholderUUID.String()

	// Bytes become text in JSON, and under some values of binary.handling.mode.
	placeholderBase64 = base64.StdEncoding.EncodeToString([]byte(Placeholder))
	placeholderHex    = hex.EncodeToString([]byte(Placeholder))
)

// placeholderHstore is an hstore under hstore.handling.mode=json.
const placeholderHstore = `{"` + Placeholder + `":"` + Placeholder + `"}`

// ClearUnavailable makes nulls of a row's fields that hold the placeholder, and appends their names.
func ClearUnavailable(names []string, row tape.Value) []string {
	if !row.IsStruct() {
		return names
	}
	for at := row.At + 1; at < int(row.Token().End); at = int(row.Tokens[at].End) {
		if isPlaceholder(row.Tokens, at) {
			row.Tokens[at].Kind = tape.Null
			names = append(names, string(row.Tokens[at].Key))
		}
	}
	return names
}

func isPlaceholder(tokens tape.Tape, at int) bool {
	token := &tokens[at]
	members := tokens[at+1 : token.End]
	switch token.Kind {
	case tape.List:
		return isPlaceholderArray(members)
	case tape.Struct: // An hstore as a map, in JSON.
		return len(members) == 1 && string(members[0].Key) == Placeholder && isPlaceholderScalar(&members[0])
	case tape.Map:
		return len(members) == 2 && isPlaceholderScalar(&members[0]) && isPlaceholderScalar(&members[1])
	}
	return isPlaceholderScalar(token)
}

func isPlaceholderScalar(token *tape.Token) bool {
	if len(token.Bytes) < len(Placeholder) {
		return false
	}
	switch string(token.Bytes) {
	case Placeholder, placeholderBase64, placeholderHex, placeholderHstore:
		return token.Kind == tape.String || token.Kind == tape.Binary
	}
	return false
}

// isPlaceholderArray takes all the tokens inside an array.
func isPlaceholderArray(inside tape.Tape) bool {
	switch len(inside) {
	case 1:
		only := &inside[0]
		return isPlaceholderScalar(only) || string(only.Bytes) == placeholderUUIDText ||
			only.Kind == tape.UUID && uuid.UUID(only.Bytes) == placeholderUUID
	case 3: // Connect's Protobuf has a map as a list of entries.
		return string(inside[1].Key) == "key" && isPlaceholderScalar(&inside[1]) && isPlaceholderScalar(&inside[2])
	case len(Placeholder): // An array of integers has the Placeholder's bytes.
		for i := range inside {
			if value, ok := inside[i].Integer(); !ok || value != int64(Placeholder[i]) {
				return false
			}
		}
		return true
	}
	return false
}
