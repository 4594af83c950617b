package protobuf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"
)

// renderer prints a file whose options are uninterpreted.
type renderer struct {
	source    *source
	normalize bool
	out       strings.Builder
	depth     int
	gap       bool // An empty line comes before the next one.
	opened    bool // The last line opened a block, or there is none yet.
}

func render(s *source, normalize bool) string {
	r := renderer{source: s, normalize: normalize, opened: true}
	file := s.file
	if syntaxOf(file) == "editions" {
		r.line("edition = %q;", strings.TrimPrefix(file.GetEdition().String(), "EDITION_"))
	} else {
		r.line("syntax = %q;", syntaxOf(file))
	}
	if file.GetPackage() != "" {
		r.line("package %s;", file.GetPackage())
	}
	r.imports(file)
	r.options(file.GetOptions())
	r.types(scopeOf(file), file.GetMessageType(), file.GetEnumType(), file.GetExtension(), nil)
	for _, service := range file.GetService() {
		r.service(service)
	}
	return r.out.String()
}

func (r *renderer) line(format string, args ...any) {
	if r.gap && !r.opened {
		r.out.WriteByte('\n')
	}
	r.gap, r.opened = false, false
	r.out.WriteString(strings.Repeat("  ", r.depth))
	fmt.Fprintf(&r.out, format+"\n", args...)
}

func (r *renderer) block(head string, body func()) {
	r.line("%s {", head)
	r.opened = true
	r.depth++
	body()
	r.depth--
	r.gap = false
	r.line("}")
}

// sortedIf returns a list in order if the schema is being normalized, and otherwise as it is.
func sortedIf[T any, K cmp.Ordered](normalize bool, list []T, key func(T) K) []T {
	if !normalize {
		return list
	}
	return slices.SortedStableFunc(slices.Values(list), func(a, b T) int { return cmp.Compare(key(a), key(b)) })
}

func itself(text string) string { return text }

func (r *renderer) imports(file *fileProto) {
	modifiers := map[int32]string{}
	for _, i := range file.GetPublicDependency() {
		modifiers[i] = "public "
	}
	var imports []string
	for i, name := range file.GetDependency() {
		imports = append(imports, modifiers[int32(i)]+strconv.Quote(name))
	}
	r.gap = true
	for _, text := range sortedIf(r.normalize, imports, itself) {
		r.line("import %s;", text)
	}
}

func (r *renderer) optionTexts(options hasOptions) (texts []string) {
	for _, o := range sortedIf(r.normalize, options.GetUninterpretedOption(), optionName) {
		texts = append(texts, optionName(o)+" = "+optionValue(o))
	}
	return texts
}

// options prints options as statements, and sets them apart from what is around them.
func (r *renderer) options(options hasOptions) {
	r.gap = true
	for _, text := range r.optionTexts(options) {
		r.line("option %s;", text)
	}
	r.gap = true
}

// bracketed returns options as they follow a field or an enum's value.
func (r *renderer) bracketed(options hasOptions) string {
	texts := r.optionTexts(options)
	if len(texts) == 0 {
		return ""
	}
	return " [" + strings.Join(texts, ", ") + "]"
}

func (r *renderer) enum(enum *enumProto) {
	r.block("enum "+enum.GetName(), func() {
		var ranges []string
		for _, span := range enum.GetReservedRange() {
			ranges = append(ranges, rangeText(span.GetStart(), span.GetEnd(), math.MaxInt32))
		}
		r.reserved(ranges, enum.GetReservedName())
		r.options(enum.GetOptions())
		// The first value is the default, so it stays first.
		values := enum.GetValue()
		first := min(len(values), 1)
		rest := sortedIf(r.normalize, values[first:], (*descriptorpb.EnumValueDescriptorProto).GetNumber)
		for _, value := range slices.Concat(values[:first], rest) {
			r.line("%s = %d%s;", value.GetName(), value.GetNumber(), r.bracketed(value.GetOptions()))
		}
	})
}

func rangeText(first, last, highest int32) string {
	switch last {
	case first:
		return strconv.Itoa(int(first))
	case highest:
		return fmt.Sprintf("%d to max", first)
	}
	return fmt.Sprintf("%d to %d", first, last)
}

func (r *renderer) reserved(ranges, names []string) {
	for _, text := range sortedIf(r.normalize, ranges, itself) {
		r.line("reserved %s;", text)
	}
	for _, name := range sortedIf(r.normalize, names, itself) {
		if syntaxOf(r.source.file) != "editions" {
			name = strconv.Quote(name)
		}
		r.line("reserved %s;", name)
	}
}

func (r *renderer) service(service *descriptorpb.ServiceDescriptorProto) {
	streams := map[bool]string{true: "stream "}
	r.gap = true
	r.block("service "+service.GetName(), func() {
		r.options(service.GetOptions())
		for _, method := range service.GetMethod() {
			head := fmt.Sprintf("rpc %s (%s%s) returns (%s%s)", method.GetName(),
				streams[method.GetClientStreaming()], method.GetInputType(),
				streams[method.GetServerStreaming()], method.GetOutputType())
			if len(method.GetOptions().GetUninterpretedOption()) == 0 {
				r.line("%s;", head)
			} else {
				r.block(head, func() { r.options(method.GetOptions()) })
			}
		}
	})
}
