package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
)

// linker loads a schema's imports, and finds the types that fields name.
type linker struct {
	texts    map[string]string
	files    *protoregistry.Files
	linked   []string // The names of the files in files.
	entered  map[string]bool
	kinds    map[string]descriptorpb.FieldDescriptorProto_Type // Of every message and enum so far, by full name.
	homes    map[string]string                                 // The file of each of them.
	adjuster adjuster
}

func newLinker(texts map[string]string) *linker {
	return &linker{
		texts: texts, files: new(protoregistry.Files), entered: map[string]bool{},
		kinds: map[string]descriptorpb.FieldDescriptorProto_Type{}, homes: map[string]string{},
		adjuster: adjuster{taken: map[string]bool{}, moved: map[string]string{}},
	}
}

// link gives the source's fields their full type names, and checks it.
func (l *linker) link(s *source) (protoreflect.FileDescriptor, error) {
	l.entered[s.file.GetName()] = true
	for _, name := range s.file.GetDependency() {
		found, err := l.load(name)
		if err != nil {
			return nil, err
		}
		if !found {
			s.missing = append(s.missing, name)
		}
	}
	if err := l.declare(s.file); err != nil {
		return nil, err
	}
	used := map[string]bool{}
	if err := l.resolveFile(s.file, used); err != nil {
		if len(s.missing) > 0 {
			err = fmt.Errorf("%w, and no reference gives the imports %.500q", err, s.missing)
		}
		return nil, err
	}
	usable := s.copyForUse()
	interpretOptions(usable, nil)
	l.adjuster.adjust(usable)
	// A type may come from any file that is loaded, even through an import that is not public.
	usable.Dependency = slices.DeleteFunc(slices.Clone(l.linked), func(name string) bool { return !used[name] })
	usable.PublicDependency, usable.WeakDependency, usable.OptionDependency = nil, nil, nil
	file, err := protodesc.NewFile(usable, l.files)
	if err == nil {
		err = l.files.RegisterFile(file)
	}
	if err != nil {
		return nil, errors.New(Reason(err))
	}
	l.linked = append(l.linked, file.Path())
	return file, nil
}

// Reason returns the text of an error of Go's Protobuf library, without the prefix, whose spacing varies by build.
func Reason(err error) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.ReplaceAll(err.Error(), "\u00a0", " "), "proto:"))
}

// load links an import, and says whether there is one of that name.
func (l *linker) load(name string) (bool, error) {
	if _, err := l.files.FindFileByPath(name); err == nil {
		return true, nil
	}
	if l.entered[name] {
		return false, fmt.Errorf("the file %q imports itself", name)
	}
	var s *source
	text, given := l.texts[name]
	// The JSON forms of Google's well-known types depend on their layout, so the built-in copies of those win.
	if !given || strings.HasPrefix(name, "google/protobuf/") {
		if builtIn := schemas.BuiltInProto(name); builtIn != nil {
			s = &source{file: builtIn}
		}
	}
	if s == nil && !given {
		return false, nil
	}
	var err error
	if s == nil {
		s, err = readSource(name, text)
		if err != nil {
			return false, err
		}
	}
	if _, err := l.link(s); err != nil {
		return false, fmt.Errorf("in %q: %w", name, err)
	}
	return true, nil
}

func (l *linker) declare(file *fileProto) error {
	errLongName := fmt.Errorf("a full name takes more than %d bytes", maxNameBytes)
	if len(file.GetPackage()) > maxNameBytes {
		return errLongName
	}
	add := func(name string, kind descriptorpb.FieldDescriptorProto_Type) error {
		l.kinds[name], l.homes[name] = kind, file.GetName()
		if len(name) > maxNameBytes {
			return errLongName
		}
		return nil
	}
	addEnums := func(scope string, enums []*enumProto) error {
		for _, enum := range enums {
			if err := add(scope+"."+enum.GetName(), descriptorpb.FieldDescriptorProto_TYPE_ENUM); err != nil {
				return err
			}
		}
		return nil
	}
	if err := addEnums(scopeOf(file), file.GetEnumType()); err != nil {
		return err
	}
	return eachMessage(scopeOf(file), file.GetMessageType(), func(name string, message *messageProto) error {
		if err := add(name, descriptorpb.FieldDescriptorProto_TYPE_MESSAGE); err != nil {
			return err
		}
		return addEnums(name, message.GetEnumType())
	})
}

// resolveFile makes every type name a full one, and notes in used which files the types are from.
func (l *linker) resolveFile(file *fileProto, used map[string]bool) error {
	if err := l.resolveFields(scopeOf(file), file.GetExtension(), used); err != nil {
		return err
	}
	for _, service := range file.GetService() {
		for _, method := range service.GetMethod() {
			for _, name := range []*string{method.InputType, method.OutputType} {
				if err := l.resolve(scopeOf(file), name, used); err != nil {
					return fmt.Errorf("the method %.100s: %w", method.GetName(), err)
				}
			}
		}
	}
	return eachMessage(scopeOf(file), file.GetMessageType(), func(name string, message *messageProto) error {
		return l.resolveFields(name, slices.Concat(message.GetField(), message.GetExtension()), used)
	})
}

func (l *linker) resolveFields(scope string, fields []*fieldProto, used map[string]bool) error {
	for _, field := range fields {
		// The parser lets a group's field and its message share one string.
		if field.TypeName != nil {
			field.TypeName = new(field.GetTypeName())
		}
		if field.Extendee != nil {
			field.Extendee = new(field.GetExtendee())
		}
		err := errors.Join(l.resolve(scope, field.TypeName, used), l.resolve(scope, field.Extendee, used))
		if err != nil {
			return fmt.Errorf("the field %.200s: %w", strings.TrimPrefix(scope+"."+field.GetName(), "."), err)
		}
		if field.TypeName != nil && field.GetType() != descriptorpb.FieldDescriptorProto_TYPE_GROUP {
			field.Type = l.kinds[field.GetTypeName()].Enum()
		}
	}
	return nil
}

// resolve replaces a name, if there is one, with the full name. It tries the scope, and then each around that.
func (l *linker) resolve(scope string, name *string, used map[string]bool) error {
	if name == nil {
		return nil
	}
	relative, isFull := strings.CutPrefix(*name, ".")
	if isFull || len(relative) > maxNameBytes {
		scope = ""
	}
	for {
		if home, ok := l.homes[scope+"."+relative]; ok {
			*name = scope + "." + relative
			used[home] = true
			return nil
		}
		if scope == "" {
			return fmt.Errorf("the type %.200s is not defined", *name)
		}
		scope = scope[:strings.LastIndexByte(scope, '.')]
	}
}

// dropMissingImports removes the imports that nothing provides, which a client could not load either.
func dropMissingImports(file *fileProto, missing []string) {
	dropped, public := map[string]bool{}, map[int32]bool{}
	for _, name := range missing {
		dropped[name] = true
	}
	for _, i := range file.GetPublicDependency() {
		public[i] = true
	}
	all := file.GetDependency()
	file.Dependency, file.PublicDependency, file.WeakDependency = nil, nil, nil
	for i, name := range all {
		if dropped[name] {
			continue
		}
		if public[int32(i)] {
			file.PublicDependency = append(file.PublicDependency, int32(len(file.Dependency)))
		}
		file.Dependency = append(file.Dependency, name)
	}
}
