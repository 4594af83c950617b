package schemas

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

var errMessageIndexes = errors.New("its message indexes name no message")

func (s *protoSchema) IsJSON() bool { return false }

func (s *protoSchema) Row() *tape.Type {
	if len(s.file.GetMessageType()) == 0 {
		return nil
	}
	return s.messages[s.file.GetMessageType()[0]].row
}

// Parse reads the record as the first of its candidate messages that has all of the record's fields. If none
// has, it is read as the first.
func (s *protoSchema) Parse(frame Frame, tokens *tape.Tape) (*tape.Type, error) {
	path, body, err := messagePath(frame)
	if err != nil {
		return nil, err
	}
	candidates := s.candidates(path)
	if len(candidates) == 0 {
		return nil, errMessageIndexes
	}
	if len(candidates) > 1 {
		start := len(*tokens)
		for _, m := range candidates {
			strayed, err := readProto(m, body, tokens)
			if err == nil && !strayed {
				return m.row, nil
			}
			*tokens = (*tokens)[:start]
		}
	}
	_, err = readProto(candidates[0], body, tokens)
	return candidates[0].row, err
}

// messagePath returns the indexes that lead to a record's message, and the message's bytes. The indexes follow
// the schema's id, wherever that is.
func messagePath(frame Frame) (path []int64, body []byte, err error) {
	switch {
	case !frame.InHeader:
		return readIndexes(frame.Body)
	case len(frame.AfterID) == 0:
		return []int64{0}, frame.Body, nil
	}
	path, _, err = readIndexes(frame.AfterID)
	return path, frame.Body, err
}

// readIndexes reads a count, then an index at each level of nesting. A count of zero stands for the first message.
func readIndexes(encoded []byte) (path []int64, rest []byte, err error) {
	count, size := binary.Varint(encoded)
	if size <= 0 || count < 0 || count > tape.MaxNesting {
		return nil, nil, errMessageIndexes
	}
	rest = encoded[size:]
	path = make([]int64, max(count, 1))
	for level := range count {
		path[level], size = binary.Varint(rest)
		if size <= 0 {
			return nil, nil, errMessageIndexes
		}
		rest = rest[size:]
	}
	return path, rest, nil
}

// candidates returns the messages that a path may mean, the likeliest first. There are several only for a message
// that is nested beside a map, since serializers disagree on whether the map's entry takes an index.
func (s *protoSchema) candidates(path []int64) (messages []*protoMessage) {
	for _, skips := range []func(*messageProto) bool{
		// Confluent's Java classes count the messages that the registered text declares.
		func(message *messageProto) bool { return s.file.implied[message] },
		// Its other serializers count every entry, though the text may say map<K, V>.
		func(*messageProto) bool { return false },
		// Java counts none if it normalizes schemas, though a registry may spell them out again.
		isMapEntry,
	} {
		found := follow(s.file.GetMessageType(), path, skips)
		if found != nil && !isMapEntry(found) && !slices.Contains(messages, s.messages[found]) {
			messages = append(messages, s.messages[found])
		}
		if len(path) == 1 {
			break // Entries are always nested.
		}
	}
	return messages
}

func isMapEntry(message *messageProto) bool {
	return message.GetOptions().GetMapEntry()
}

// follow returns the message at a path, or nil.
func follow(level []*messageProto, path []int64, skips func(*messageProto) bool) *messageProto {
	index := path[0]
	for _, message := range level {
		switch {
		case skips(message):
		case index != 0:
			index--
		case len(path) == 1:
			return message
		default:
			return follow(message.GetNestedType(), path[1:], skips)
		}
	}
	return nil
}
