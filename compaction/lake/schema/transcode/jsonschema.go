package transcode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsonschema"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// jsonCodec passes JSON through. Like Confluent's deserializers by default, it validates only what it encodes.
type jsonCodec struct {
	schema   *jsonschema.Schema
	compiled *validator.Schema
	steps    int // What is left for the present text.
}

func (c *jsonCodec) decode(frame schemas.Frame) ([]byte, string, error) {
	if !utf8.Valid(frame.Body) {
		return nil, "", errors.New("it is not UTF-8")
	}
	var text bytes.Buffer
	if err := json.Compact(&text, frame.Body); err != nil {
		return nil, "", fmt.Errorf("it is not valid JSON: %w", err)
	}
	return text.Bytes(), "", nil
}

func plain(tree any) any {
	return jsontree.Rebuild(tree, func(members map[string]any) any { return members })
}

// Load gives the validator a reference. It replaces the validator's own loader, which would read files.
func (c *jsonCodec) Load(address string) (any, error) {
	tree, ok := c.schema.Document(address)
	if !ok {
		return nil, errors.New("it is none of the schema's references, and nothing is fetched")
	}
	return plain(tree), nil
}

func (c *jsonCodec) compile() error {
	compiler := validator.NewCompiler()
	compiler.DefaultDraft(validator.Draft7)
	compiler.UseLoader(c)
	compiler.UseRegexpEngine(c.compilePattern)

	// A vocabulary is shown every part of the schema. This one adds no keywords, and only collects the parts.
	var parts []*validator.Schema
	collect := func(ctx *validator.CompilerContext, _ map[string]any) (validator.SchemaExt, error) {
		parts = append(parts, ctx.Enqueue(nil))
		return nil, nil
	}
	compiler.RegisterVocabulary(&validator.Vocabulary{URL: "urn:tarn:steps", Compile: collect})
	compiler.AssertVocabs()

	var err error
	c.compiled, err = compiler.Compile(jsonschema.Base)
	if err != nil {
		return fmt.Errorf("it cannot validate records: %.1000s", strings.Join(strings.Fields(err.Error()), " "))
	}
	for _, part := range parts {
		c.meter(part)
	}
	return nil
}

// meter makes a part of the schema count its uses, and fail at once when no steps are left. It poses as a format,
// which the validator checks before it descends.
func (c *jsonCodec) meter(part *validator.Schema) {
	own := part.Format
	part.Format = &validator.Format{Validate: func(value any) error {
		c.steps--
		if c.steps < 0 {
			return errTooManySteps
		}
		if own == nil {
			return nil
		}
		return own.Validate(value)
	}}
	if own != nil {
		part.Format.Name = own.Name
	}
}

// pattern is a regular expression as the validator wants it.
type pattern struct {
	text    string
	matches func(string) bool
}

func (p *pattern) String() string               { return p.text }
func (p *pattern) MatchString(text string) bool { return p.matches(text) }

func (c *jsonCodec) compilePattern(text string) (validator.Regexp, error) {
	matcher, err := jsonschema.CompilePattern(text)
	if err != nil {
		return nil, err
	}
	return &pattern{text: text, matches: func(value string) bool {
		if c.steps < 0 {
			return false
		}
		matched, err := matcher(value)
		if err != nil {
			c.steps = -1
		}
		return matched
	}}, nil
}

func (c *jsonCodec) encode(record, text []byte) ([]byte, error) {
	tree, err := jsontree.Parse(text)
	if err == nil {
		err = checkKeys(tree)
	}
	if err != nil {
		return nil, err
	}
	c.steps = maxSteps(text)
	err = c.compiled.Validate(plain(tree))
	if c.steps < 0 {
		return nil, errTooManySteps
	}
	if invalid, ok := errors.AsType[*validator.ValidationError](err); ok {
		return nil, explain(invalid)
	}
	if err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(record)
	err = json.Compact(out, text)
	return out.Bytes(), err
}

// checkKeys refuses a key that an object has twice, since only one of its values would be validated.
func checkKeys(tree any) error {
	switch tree := tree.(type) {
	case []any:
		for i, element := range tree {
			if err := checkKeys(element); err != nil {
				return inElement(i, err)
			}
		}
	case *jsontree.Object:
		if len(tree.Repeated) > 0 {
			return inField(tree.Repeated[0], errors.New("it is given twice"))
		}
		for _, key := range tree.Keys {
			if err := checkKeys(tree.Values[key]); err != nil {
				return inField(key, err)
			}
		}
	}
	return nil
}

// explain returns the fault that lies deepest in the value. Among a union's branches, that is the likeliest meant.
func explain(invalid *validator.ValidationError) error {
	fault := deepest(invalid)
	err := fmt.Errorf("%.500s", fault.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
	for _, step := range slices.Backward(fault.InstanceLocation) {
		err = inField(step, err)
	}
	return err
}

// deepest prefers the later of two faults at one depth, since the branch for null tends to come first.
func deepest(invalid *validator.ValidationError) *validator.ValidationError {
	found := invalid
	for _, cause := range invalid.Causes {
		if leaf := deepest(cause); found == invalid || len(leaf.InstanceLocation) >= len(found.InstanceLocation) {
			found = leaf
		}
	}
	return found
}
