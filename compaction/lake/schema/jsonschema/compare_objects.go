package jsonschema

import (
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/schema/verdict"
)

// An object or a tuple has an open content model if what it does not list may be anything, a closed one if there
// may be no such thing, and a partially open one if a schema applies to it.

func (c *comparison) compareObjects(reader, writer *node) (problems verdict.Problems) {
	for _, name := range slices.Sorted(maps.Keys(reader.properties)) {
		var found verdict.Problems
		if written := writer.properties[name]; written != nil {
			found = c.compare(reader.properties[name], written)
		} else {
			found = c.compareAdded("PROPERTY", "property", reader.properties[name], c.unlisted(writer, name))
		}
		problems = problems.And(found.Under("properties", name))
	}
	for _, name := range slices.Sorted(maps.Keys(writer.properties)) {
		if reader.properties[name] == nil {
			found := c.compareRemoved("PROPERTY", "property", c.unlisted(reader, name), writer.properties[name])
			problems = problems.And(found.Under("properties", name))
		}
	}
	problems = problems.And(compareRequired(reader, writer))
	problems = problems.And(c.compareDependencies(reader, writer))
	return problems.And(c.compareAdditional(reader, writer, "PROPERTIES", "properties").Under("additionalProperties"))
}

// unlisted returns the schema that an object has for a property that it does not list. Nil allows anything.
func (c *comparison) unlisted(object *node, name string) *node {
	for _, p := range object.patterned {
		if c.matches(p.pattern, name) {
			return p.schema
		}
	}
	return object.additional
}

// matches exhausts the budget if it cannot tell, so that no verdict rests on a guess.
func (c *comparison) matches(pattern, name string) bool {
	const stepsToCompile = 20 // For each instruction of the pattern.
	if !c.budget.Spend(1 + len(pattern)*len(name)/64) {
		return false
	}
	var err error
	if c.matchers[pattern] == nil {
		if !c.budget.Spend(stepsToCompile * programSize(pattern)) {
			return false
		}
		c.matchers[pattern], err = CompilePattern(pattern)
	}
	matched, began := false, time.Now()
	if err == nil {
		matched, err = c.matchers[pattern](name)
	}
	// Nothing but the clock tells what a pattern that backtracks has cost.
	c.matching += time.Since(began)
	if c.matching > maxMatching {
		c.budget.Exhaust()
	}
	if err != nil {
		c.budget.Exhaust()
	}
	return matched
}

// compareAdded judges a property or an item that only the reader lists, against what the writer allows there.
func (c *comparison) compareAdded(code, noun string, added, unlisted *node) verdict.Problems {
	switch {
	case added.resolved().kind == anything:
	case unlisted == nil:
		return verdict.New(code+"_ADDED_TO_OPEN_CONTENT_MODEL",
			"only the reader lists this %s, and the writer's open content model allows any value for it", noun)
	case !c.accepts(added, unlisted):
		return verdict.New(code+"_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
			"only the reader lists this %s, and the writer's partially open content model allows other values", noun)
	}
	return nil
}

// compareRemoved judges a property or an item that only the writer lists, against what the reader allows there.
func (c *comparison) compareRemoved(code, noun string, unlisted, removed *node) verdict.Problems {
	switch {
	case unlisted == nil || c.accepts(unlisted, removed):
		return nil
	case unlisted.resolved().kind == nothing:
		return verdict.New(code+"_REMOVED_FROM_CLOSED_CONTENT_MODEL",
			"only the writer lists this %s, and the reader's content model is closed", noun)
	}
	return verdict.New(code+"_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
		"only the writer lists this %s, and the reader's partially open content model does not allow its values", noun)
}

func (c *comparison) compareAdditional(reader, writer *node, code, noun string) verdict.Problems {
	switch {
	case reader.additional == nil || writer.closed():
		return nil
	case reader.closed():
		return verdict.New("ADDITIONAL_"+code+"_REMOVED", "the writer allows additional %s, and the reader does not", noun)
	case writer.additional == nil:
		return verdict.New("ADDITIONAL_"+code+"_NARROWED", "only the reader has a schema for additional %s", noun)
	}
	return c.compare(reader.additional, writer.additional)
}

// compareRequired lets the reader require more only where it has a default. As in Confluent's registry, a name
// that the reader requires without listing it among its properties is not looked at.
func compareRequired(reader, writer *node) (problems verdict.Problems) {
	for _, name := range slices.Sorted(maps.Keys(reader.required)) {
		property := reader.properties[name]
		if writer.required[name] || property == nil || property.hasDefault || property.resolved().hasDefault {
			continue
		}
		code := "REQUIRED_ATTRIBUTE_ADDED"
		if writer.properties[name] == nil && writer.additional != nil {
			code = "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL"
		}
		found := verdict.New(code, "only the reader requires this property, and it has no default")
		problems = problems.And(found.Under("required", name))
	}
	return problems
}

func (c *comparison) compareDependencies(reader, writer *node) (problems verdict.Problems) {
	for _, name := range slices.Sorted(maps.Keys(reader.dependentNames)) {
		written := map[string]bool{}
		for _, needed := range writer.dependentNames[name] {
			written[needed] = true
		}
		for _, needed := range reader.dependentNames[name] {
			if !written[needed] {
				found := verdict.New("DEPENDENCY_ARRAY_EXTENDED", "only the reader needs %.100q beside it", needed)
				problems = problems.And(found.Under(name))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(reader.dependentSchemas)) {
		found := verdict.New("DEPENDENCY_SCHEMA_ADDED", "only the reader has a schema that depends on this property")
		if written := writer.dependentSchemas[name]; written != nil {
			found = c.compare(reader.dependentSchemas[name], written)
		}
		problems = problems.And(found.Under(name))
	}
	return problems.Under("dependencies")
}
