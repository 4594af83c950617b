package schemas

import (
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"
)

// This file has what the registry and the commands need in order to understand schemas as tables do.

// BuiltInProto returns a file that a Protobuf schema may import without a reference, or nil. The result is the
// caller's own. Its fields' type names may be relative.
func BuiltInProto(name string) *descriptorpb.FileDescriptorProto {
	file, err := new(protoFiles).find(name)
	if err != nil || file == nil {
		return nil
	}
	return file.FileDescriptorProto
}

// WithoutComments removes the comments that Avro's Java parser allows in a schema.
func WithoutComments(text string) string {
	return stringOrComment.ReplaceAllStringFunc(text, func(match string) string {
		isUnclosed := strings.HasPrefix(match, "/*") && !strings.HasSuffix(match, "*/")
		if match[0] == '"' || isUnclosed {
			return match
		}
		return " "
	})
}
