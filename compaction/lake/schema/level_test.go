package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// change is a step from one schema to the next. Backward and forward are part of the reason that the check in that
// direction gives, or are empty if it passes.
type change struct{ old, next, backward, forward string }

func checkChanges(t *testing.T, typ Type, wrap func(string) string, changes []change) {
	t.Helper()
	for _, c := range changes {
		old, next := mustParse(t, typ, wrap(c.old)), mustParse(t, typ, wrap(c.next))
		for level, expected := range map[Level]string{Backward: c.backward, Forward: c.forward} {
			reasons := strings.Join(level.Check(next, []*Schema{old}), "\n")
			if expected == "" {
				assert.Empty(t, reasons, "%s from %s to %s", level, c.old, c.next)
			} else {
				assert.Contains(t, reasons, expected, "%s from %s to %s", level, c.old, c.next)
			}
		}
	}
}

func avroRecord(fields string) string {
	return `{"type":"record","name":"R","fields":[` + fields + `]}`
}

func TestLevelsChooseTheDirectionAndTheVersions(t *testing.T) {
	// The field is dropped, and comes back with another type. Only the first and the last disagree.
	first := mustParse(t, Avro, avroRecord(`{"name":"a","type":"int","default":0}`))
	second := mustParse(t, Avro, avroRecord(``))
	wider := mustParse(t, Avro, avroRecord(`{"name":"a","type":"long","default":0}`))
	for _, level := range levels {
		reasons := level.Check(wider, []*Schema{first, second})
		if level != ForwardTransitive && level != FullTransitive {
			assert.Empty(t, reasons, level)
			continue
		}
		assert.Equal(t, []string{"the schema 2 versions back cannot read data of the new schema: " +
			"at /a, the reader's int cannot read the writer's long (TYPE_MISMATCH)"}, reasons)
	}
	assert.NotEmpty(t, BackwardTransitive.Check(first, []*Schema{wider, second}))
	assert.Empty(t, FullTransitive.Check(first, nil))

	other := mustParse(t, JSON, `{}`)
	assert.Contains(t, Backward.Check(other, []*Schema{first})[0], "type is JSON")
	assert.Empty(t, None.Check(other, []*Schema{first}))

	level, err := ParseLevel("full_transitive")
	require.NoError(t, err)
	assert.Equal(t, FullTransitive, level)
	_, err = ParseLevel("SIDEWAYS")
	assert.ErrorContains(t, err, "BACKWARD")
}

// test/compat/avrorules has the proof of the verdicts. This is about the reasons.
func TestAvroReasonsNameThePathAndTheCause(t *testing.T) {
	nested := func(fields string) string {
		return avroRecord(`{"name":"lines","type":["null",{"type":"array","items":{"type":"record","name":"L","fields":[` + fields + `]}}]}`)
	}
	checkChanges(t, Avro, nested, []change{
		{``, `{"name":"sku","type":"string"}`, "at /lines/items/sku, the reader's field sku has no default", ""},
		{`{"name":"a","type":"int"}`, `{"name":"b","aliases":["a"],"type":"long"}`, "", "field a has no default"},
		{`{"name":"a","type":["int","string"]}`, `{"name":"a","type":["int"]}`, "no branch for the writer's string", ""},
		{
			`{"name":"a","type":{"type":"enum","name":"E","symbols":["X"]}}`,
			`{"name":"a","type":{"type":"enum","name":"E","symbols":["X","Y"]}}`, "", "lacks the symbol Y",
		},
	})
}

func TestProtobufFollowsConfluentsRules(t *testing.T) {
	checkChanges(t, Protobuf, func(body string) string { return proto3 + "message M {" + body + "}" }, []change{
		{`int32 a = 1;`, `int32 renamed = 1; string b = 2;`, "", ""},
		{`int32 a = 1;`, `optional uint64 a = 1;`, "", ""},
		{`bool a = 1;`, `E a = 1; enum E { X = 0; }`, "", ""},
		{`E a = 1; enum E { X = 0; Y = 1; }`, `E a = 1; enum E { Z = 0; }`, "", ""},
		{`sint32 a = 1; fixed32 b = 2; fixed64 c = 3;`, `sint64 a = 1; sfixed32 b = 2; sfixed64 c = 3;`, "", ""},
		{`string a = 1;`, `repeated bytes a = 1;`, "", ""},
		{`M a = 1;`, `repeated .M a = 1;`, "", ""},
		{`int32 a = 1;`, `sint32 a = 1;`, "at /M/a, the field 1 is sint32 for the reader, and int32 for the writer", "SCALAR_KIND"},
		{`float a = 1;`, `double a = 1;`, "FIELD_SCALAR_KIND_CHANGED", "FIELD_SCALAR_KIND_CHANGED"},
		{`int32 a = 1;`, `repeated int32 a = 1;`, "FIELD_NUMERIC_LABEL_CHANGED", "FIELD_NUMERIC_LABEL_CHANGED"},
		{`bytes a = 1;`, `M a = 1;`, "FIELD_KIND_CHANGED", "FIELD_KIND_CHANGED"},
		{`M a = 1; message N {}`, `N a = 1; message N {}`, "FIELD_NAMED_TYPE_CHANGED", "FIELD_NAMED_TYPE_CHANGED"},
		{`message A {} message B {}`, `message C {} message B {} message A {}`, "", "at /M/C, the reader lacks"},
		{`message A { int32 a = 1; }`, `message A { string a = 1; }`, "at /M/A/a,", "at /M/A/a,"},
		{`map<string, int32> m = 1;`, `map<string, int64> other = 1;`, "", ""},
		{`map<string, int32> m = 1;`, ``, "", ""},
		{`map<string, int32> m = 1;`, `map<string, string> m = 1;`, "at /M/m/value,", "at /M/m/value,"},
		{`int32 a = 1;`, `oneof o { int32 a = 1; int32 b = 2; }`, "", ""},
		{`oneof o { int32 a = 1; }`, `oneof o { int32 a = 1; int32 b = 2; }`, "", "ONEOF_FIELD_REMOVED"},
		{`int32 a = 1; int32 b = 2;`, `oneof o { int32 a = 1; int32 b = 2; }`, "MULTIPLE_FIELDS_MOVED_TO_ONEOF", ""},
		{`oneof o { int32 a = 1; } int32 b = 2;`, `oneof o { int32 a = 1; int32 b = 2; }`, "MOVED_TO_EXISTING_ONEOF", "ONEOF_FIELD_REMOVED"},
		{`oneof o { int32 a = 1; }`, `oneof p { string a = 1; }`, "SCALAR_KIND", "SCALAR_KIND"},
	})
	checkChanges(t, Protobuf, func(text string) string { return text }, []change{
		{`package a; message M {}`, `package b; message M {}`, "PACKAGE_CHANGED", "PACKAGE_CHANGED"},
		{`message M {}`, `message M { required int32 a = 1; }`, "REQUIRED_FIELD_ADDED", "REQUIRED_FIELD_REMOVED"},
	})

	importing := func(field string) *Schema {
		imported := reference("n.proto", Protobuf, proto3+`message N { N next = 2; `+field+` }`)
		return mustParse(t, Protobuf, proto3+`import "n.proto"; message M { N n = 1; }`, imported)
	}
	assert.Empty(t, Full.Check(importing(`int64 a = 1;`), []*Schema{importing(`int32 a = 1;`)}))
	assert.Contains(t, Backward.Check(importing(`string a = 1;`), []*Schema{importing(`int32 a = 1;`)})[0], "at /M/n/a,")
}

func TestJSONSchemaFollowsConfluentsRulesForValues(t *testing.T) {
	checkChanges(t, JSON, func(members string) string { return "{" + members + "}" }, []change{
		{`"type":"string","title":"a"`, `"type":"string","description":"b","default":""`, "", ""},
		{`"type":"integer"`, `"type":"number"`, "", "TYPE_NARROWED"},
		{`"type":"string"`, `"type":"boolean"`, "the reader has boolean where the writer has string", "TYPE_CHANGED"},
		{`"type":"string"`, ``, "", "TYPE_CHANGED"},
		{`"maxLength":5`, `"maxLength":6`, "", "at /maxLength, the reader's limit is lower"},
		{`"type":"string"`, `"type":"string","minLength":1`, "MIN_LENGTH_ADDED", ""},
		{`"type":"string"`, `"type":"string","pattern":"a"`, "PATTERN_ADDED", ""},
		{`"pattern":"a"`, `"pattern":"b"`, "PATTERN_CHANGED", "PATTERN_CHANGED"},
		{`"maximum":9007199254740992`, `"maximum":9007199254740993`, "", "MAXIMUM_DECREASED"},
		{`"exclusiveMinimum":0`, `"exclusiveMinimum":0.5`, "EXCLUSIVE_MINIMUM_INCREASED", ""},
		{`"multipleOf":0.3`, `"multipleOf":0.1`, "", "MULTIPLE_OF_CHANGED"},
		{`"enum":["a",1]`, `"enum":[1.0,"b","a"]`, "", `lacks the value "b"`},
		{`"const":"a"`, `"enum":["a","b"]`, "", "ENUM_ARRAY_NARROWED"},
		{`"type":"string","enum":["a"]`, `"type":"string","enum":["a","b"]`, "", `lacks the value "b"`},
		{`"type":"string","enum":["a"]`, `"type":"string"`, "", "TYPE_CHANGED"},
		{`"not":{"type":"number"}`, `"not":{"type":"integer"}`, "", "NOT_TYPE_EXTENDED"},

		{`"type":"string"`, `"type":["null","string"]`, "", "TYPE_CHANGED"},
		{`"type":"string"`, `"oneOf":[{"type":"string"}]`, "", ""},
		{`"type":"string","enum":["a"]`, `"oneOf":[{"type":"null"},{"type":"string","enum":["a"]}]`, "", "COMBINED_TYPE_CHANGED"},
		{`"type":["null","string"]`, `"type":["string","integer","null"]`, "", "SUM_TYPE_NARROWED"},
		{`"oneOf":[{"type":"null"},{"type":"string"}]`, `"anyOf":[{"type":"string"},{"type":"null"}]`, "", "COMBINED_TYPE_CHANGED"},
		{`"oneOf":[{"type":"null"},{"type":"integer"}]`, `"oneOf":[{"type":"null"},{"type":"number"}]`, "", "at /oneOf/1, the reader takes only integers"},
		{`"anyOf":[{"maxLength":1},{"maxLength":9}]`, `"anyOf":[{"maxLength":9},{"maxLength":1}]`, "", ""},
		{`"anyOf":[{"type":"null"},{"const":1},{"const":1}]`, `"anyOf":[{"type":"null"},{"const":1}]`, "", ""},
		{`"allOf":[{"maxLength":5},{"minLength":1}]`, `"allOf":[{"maxLength":5},{"minLength":1},{"pattern":"a"}]`, "PRODUCT_TYPE_EXTENDED", ""},

		{`"items":{"type":"integer"}`, `"items":{"type":"number"}`, "", "at /items,"},
		{`"type":"array"`, `"type":"array","items":{"type":"null"}`, "SCHEMA_ADDED", ""},
		{`"type":"array"`, `"type":"array","uniqueItems":true,"maxItems":3`, "UNIQUE_ITEMS_ADDED", ""},
		{`"items":[{}]`, `"items":[{},{"type":"null"}]`, "ITEM_ADDED_TO_OPEN_CONTENT_MODEL", ""},
		{`"items":[{}],"additionalItems":false`, `"items":[{},{"type":"null"}],"additionalItems":false`, "", "ITEM_REMOVED_FROM_CLOSED"},
		{`"prefixItems":[{}],"items":{"type":"integer"}`, `"prefixItems":[{},{"type":"number"}],"items":{"type":"integer"}`, "", "ITEM_REMOVED_NOT_COVERED"},
	})
}

func TestJSONSchemaFollowsConfluentsRulesForObjects(t *testing.T) {
	const (
		a       = `,"properties":{"a":{"type":"string"}}`
		closed  = `,"additionalProperties":false`
		partial = `,"additionalProperties":{"type":"string"}`
		needsA  = `,"required":["a"]`
	)
	checkChanges(t, JSON, func(members string) string { return `{"type":"object"` + members + "}" }, []change{
		{``, a, "at /properties/a, only the reader lists this property, and the writer's open content model", ""},
		{``, `,"properties":{"a":true}`, "", ""},
		{closed, a + closed, "", "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL"},
		{closed, `,"properties":{"a":false}` + closed, "", ""},
		{closed, a + closed + needsA, "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", "REMOVED_FROM_CLOSED"},
		{closed, `,"properties":{"a":{"default":1}}` + closed + needsA, "", "REMOVED_FROM_CLOSED"},
		{partial, a + partial, "", ""},
		{partial, `,"properties":{"a":{"type":"null"}}` + partial, "PROPERTY_ADDED_NOT_COVERED", "PROPERTY_REMOVED_NOT_COVERED"},
		{`,"patternProperties":{"^a":{"type":"string"}}` + closed, a + `,"patternProperties":{"^a":{"type":"string"}}` + closed, "", ""},
		{`,"patternProperties":{"^(?!b)":{"type":"null"}}`, a + `,"patternProperties":{"^(?!b)":{"type":"null"}}`, "NOT_COVERED", "NOT_COVERED"},
		{a, a + needsA, "at /required/a, only the reader requires", ""},
		{a + closed, a, "", "ADDITIONAL_PROPERTIES_REMOVED"},
		{a, a + partial, "ADDITIONAL_PROPERTIES_NARROWED", ""},
		{`,"minProperties":1`, `,"minProperties":2`, "MIN_PROPERTIES_INCREASED", ""},
		{`,"dependencies":{"a":["b"]}`, `,"dependentRequired":{"a":["b","c"]}`, "DEPENDENCY_ARRAY_EXTENDED", ""},
		{``, `,"dependencies":{"a":{"minProperties":2}}`, "DEPENDENCY_SCHEMA_ADDED", ""},
		{
			`,"properties":{"next":{"$ref":"#"},"n":{"type":"integer"}}`,
			`,"properties":{"next":{"$ref":"#"},"n":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"number"}}`, "", "at /properties/n,",
		},
	})
}

func TestAComparisonThatWouldTakeTooLongIsRefusedAndALargeOneIsNot(t *testing.T) {
	alternatives := func(from int) *Schema {
		var parts []string
		for i := range 5000 {
			parts = append(parts, fmt.Sprintf(`{"const":%d}`, from+i))
		}
		return mustParse(t, JSON, `{"oneOf":[`+strings.Join(parts, ",")+`]}`)
	}
	assert.Empty(t, Full.Check(alternatives(0), []*Schema{alternatives(0)}))
	assert.Contains(t, Backward.Check(alternatives(0), []*Schema{alternatives(5000)})[0], "TOO_COMPLEX")
}
