package schemas

import (
	"embed"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	// Registries take these files as given, so schemas import them without a reference.
	_ "github.com/bufbuild/protocompile" // It registers google/protobuf.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

// confluentFiles declares the other imports that registries take as given.
//
//go:embed confluent
var confluentFiles embed.FS

type (
	messageProto = descriptorpb.DescriptorProto
	fieldProto   = descriptorpb.FieldDescriptorProto
)

// protoFile is a schema or one of its imports, parsed but not checked.
//
// Registries accept much that a Protobuf compiler refuses: options that nothing declares, imports that are
// not registered, map entries that are spelt out, enums that share a value's name. None of it changes how
// a record is encoded, so only the types that fields name are looked up.
type protoFile struct {
	*descriptorpb.FileDescriptorProto

	types   map[string]*protoDeclaration // By full name, with a leading dot.
	visible []*protoFile                 // Itself, and the files that it imports.
	// implied has the map entries that the text does not declare, but that its map fields stand for.
	implied map[*messageProto]bool
}

// protoDeclaration is a message or an enum.
type protoDeclaration struct {
	name    string // Full, with a leading dot.
	file    *protoFile
	message *messageProto
	symbols map[int32][]byte // Of an enum.
}

// protoFiles loads a schema's files.
type protoFiles struct {
	texts   map[string]string // Of its references, by name.
	byName  map[string]*protoFile
	all     []*protoFile
	missing []string
}

// load returns an imported file, or nil if there is none of that name.
func (files *protoFiles) load(name string) (*protoFile, error) {
	if file, tried := files.byName[name]; tried {
		return file, nil
	}
	file, err := files.find(name)
	if err != nil {
		return nil, err
	}
	files.byName[name] = file
	if file == nil {
		files.missing = append(files.missing, name)
		return nil, nil
	}
	return file, files.add(file)
}

// find prefers the built-in copy of a well-known file, since records are read by its layout.
func (files *protoFiles) find(name string) (*protoFile, error) {
	text, given := files.texts[name]
	if strings.HasPrefix(name, "google/protobuf/") || (!given && strings.HasPrefix(name, "google/type/")) {
		if builtIn, err := protoregistry.GlobalFiles.FindFileByPath(name); err == nil {
			return &protoFile{FileDescriptorProto: protodesc.ToFileDescriptorProto(builtIn)}, nil
		}
	}
	if given {
		return parseProto(name, text)
	}
	if builtIn, err := confluentFiles.ReadFile(name); err == nil {
		return parseProto(name, string(builtIn))
	}
	return nil, nil
}

// add indexes a file's types, and loads its imports.
func (files *protoFiles) add(file *protoFile) error {
	files.all = append(files.all, file)
	file.types, file.visible = map[string]*protoDeclaration{}, []*protoFile{file}
	file.declare(file.scope(), file.GetMessageType(), file.GetEnumType())
	for _, name := range file.GetDependency() {
		imported, err := files.load(name)
		if err != nil {
			return err
		}
		if imported != nil {
			file.visible = append(file.visible, imported)
		}
	}
	return nil
}

func parseProto(name, text string) (*protoFile, error) {
	// Some serializers register a descriptor in base64, and some registries give it back so.
	if raw, err := base64.StdEncoding.DecodeString(text); err == nil {
		descriptor := new(descriptorpb.FileDescriptorProto)
		if proto.Unmarshal(raw, descriptor) == nil {
			return &protoFile{FileDescriptorProto: descriptor}, nil
		}
	}
	tree, err := parser.Parse(name, strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return nil, err
	}
	// Once the syntax is right, the parser's objections are to what registries allow, such as an empty oneof.
	// It gives its whole result all the same.
	carryOn := reporter.NewReporter(func(reporter.ErrorWithPos) error { return nil }, nil)
	parsed, _ := parser.ResultFromAST(tree, false, reporter.NewHandler(carryOn))
	if _, err := options.InterpretUnlinkedOptions(parsed); err != nil {
		return nil, err
	}
	file := &protoFile{FileDescriptorProto: parsed.FileDescriptorProto(), implied: map[*messageProto]bool{}}
	file.findImplied(parsed, file.GetMessageType())
	return file, nil
}

func (file *protoFile) findImplied(parsed parser.Result, messages []*messageProto) {
	for _, message := range messages {
		_, file.implied[message] = parsed.MessageNode(message).(*ast.SyntheticMapEntryNode)
		file.findImplied(parsed, message.GetNestedType())
	}
}

// scope returns what the full names of the file's types start with.
func (file *protoFile) scope() string { return strings.TrimSuffix("."+file.GetPackage(), ".") }

func (file *protoFile) declare(scope string, messages []*messageProto, enums []*descriptorpb.EnumDescriptorProto) {
	for _, enum := range enums {
		d := &protoDeclaration{name: scope + "." + enum.GetName(), file: file, symbols: map[int32][]byte{}}
		for _, value := range enum.GetValue() {
			if d.symbols[value.GetNumber()] == nil { // Of aliases, the first counts.
				d.symbols[value.GetNumber()] = []byte(strings.ToValidUTF8(value.GetName(), "_"))
			}
		}
		file.types[d.name] = d
	}
	for _, message := range messages {
		d := &protoDeclaration{name: scope + "." + message.GetName(), file: file, message: message}
		file.types[d.name] = d
		file.declare(d.name, message.GetNestedType(), message.GetEnumType())
	}
}

// resolve finds the type that a message's field names. It looks among the file's own types and those that it
// imports, and then among all, which covers public imports.
func (files *protoFiles) resolve(from *protoDeclaration, name string) (*protoDeclaration, error) {
	scope := from.name
	if strings.HasPrefix(name, ".") {
		scope, name = "", name[1:]
	}
	for _, among := range [][]*protoFile{from.file.visible, files.all} {
		if found := lookUpProto(among, scope, name); found != nil {
			return found, nil
		}
	}
	err := fmt.Errorf("%s uses the type %s, which is not defined", from.name[1:], name)
	if len(files.missing) > 0 {
		err = fmt.Errorf("%w, and no reference gives the imports %q", err, files.missing)
	}
	return nil, err
}

// lookUpProto tries a name in a scope, and then in each scope around that.
func lookUpProto(files []*protoFile, scope, name string) *protoDeclaration {
	for {
		for _, file := range files {
			if file.types[scope+"."+name] != nil {
				return file.types[scope+"."+name]
			}
		}
		if scope == "" {
			return nil
		}
		scope = scope[:strings.LastIndexByte(scope, '.')]
	}
}
