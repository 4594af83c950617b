package protobuf

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
)

const (
	maxNesting = 100 // Of braces and brackets. The parser has a limit of its own for messages, which is 31.
	// maxNameBytes bounds a full name, since a package is written once and then copied into many names.
	maxNameBytes = 1024
)

// source is one file, with its declarations as they were written.
type source struct {
	file *fileProto
	// compiled says that it came as a descriptor. Otherwise its options are all uninterpreted.
	compiled bool
	implied  map[*messageProto]bool // The entries that stand for a map<K, V>. They follow the declared messages.
	missing  []string               // Imports that nothing provides.
}

func readSource(name, text string) (*source, error) {
	if raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil {
		file := new(fileProto)
		options := proto.UnmarshalOptions{RecursionLimit: maxNesting}
		if err := options.Unmarshal(raw, file); err != nil {
			return nil, fmt.Errorf("%s is neither a .proto file nor a descriptor in base64: %w", describeFile(name), err)
		}
		file.Name, file.SourceCodeInfo = &name, nil
		return &source{file: file, compiled: true}, nil
	}
	if err := checkNesting(text); err != nil {
		return nil, err
	}
	tree, err := parser.Parse(name, strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return nil, err
	}
	handler := reporter.NewHandler(reporter.NewReporter(objectUnlessEmpty, nil))
	parsed, err := parser.ResultFromAST(tree, false, handler)
	// ErrInvalidSource only says that the reporter has let something pass.
	if err != nil && !errors.Is(err, reporter.ErrInvalidSource) {
		return nil, err
	}
	s := &source{file: parsed.FileDescriptorProto(), implied: map[*messageProto]bool{}}
	s.moveImpliedLast(parsed, s.file.GetMessageType())
	return s, nil
}

func describeFile(name string) string {
	if name == rootName {
		return "it"
	}
	return fmt.Sprintf("the import %q", name)
}

// objectUnlessEmpty lets an empty oneof or extend pass, as registries do.
func objectUnlessEmpty(err reporter.ErrorWithPos) error {
	if strings.Contains(err.Unwrap().Error(), "at least one") {
		return nil
	}
	return err
}

// bracketOrText also matches a string or a comment that is never closed, so that no search reads the same text again.
var bracketOrText = regexp.MustCompile(`(?s)"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|//[^\n]*|/\*.*?(?:\*/|$)|[{}<>\[\]]`)

// checkNesting keeps deep nesting from the parser, which would recurse.
func checkNesting(text string) error {
	depth := 0
	for {
		at := bracketOrText.FindStringIndex(text)
		if at == nil {
			return nil
		}
		switch text[at[0]] {
		case '{', '<', '[':
			depth++
		case '}', '>', ']':
			depth = max(depth-1, 0)
		}
		if depth > maxNesting {
			return fmt.Errorf("it nests more than %d levels deep", maxNesting)
		}
		text = text[at[1]:]
	}
}

// moveImpliedLast orders nested messages as Confluent's registry does, so that maps take no message index.
func (s *source) moveImpliedLast(parsed parser.Result, messages []*messageProto) {
	for _, message := range messages {
		var declared, implied []*messageProto
		for _, nested := range message.GetNestedType() {
			if _, ok := parsed.MessageNode(nested).(*ast.SyntheticMapEntryNode); ok {
				s.implied[nested] = true
				implied = append(implied, nested)
			} else {
				declared = append(declared, nested)
			}
		}
		message.NestedType = slices.Concat(declared, implied)
		s.moveImpliedLast(parsed, declared)
	}
}

// copyForUse returns a copy of the file that the caller may change.
func (s *source) copyForUse() *fileProto { return proto.CloneOf(s.file) }

// scopeOf returns what the full names of a file's types start with. Full names have a leading dot.
func scopeOf(file *fileProto) string { return strings.TrimSuffix("."+file.GetPackage(), ".") }

func syntaxOf(file *fileProto) string { return cmp.Or(file.GetSyntax(), "proto2") }

// eachMessage visits messages and those nested in them, with their full names, until it gets an error.
func eachMessage(scope string, messages []*messageProto, visit func(name string, message *messageProto) error) error {
	for _, message := range messages {
		name := scope + "." + message.GetName()
		if err := visit(name, message); err != nil {
			return err
		}
		if err := eachMessage(name, message.GetNestedType(), visit); err != nil {
			return err
		}
	}
	return nil
}

// everyMessage is eachMessage over a whole file, for a visit that cannot fail.
func everyMessage(file *fileProto, visit func(name string, message *messageProto)) {
	_ = eachMessage(scopeOf(file), file.GetMessageType(), func(name string, message *messageProto) error {
		visit(name, message)
		return nil
	})
}
