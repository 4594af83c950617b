package jsonschema

import (
	"maps"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/schema/verdict"
)

type comparison struct {
	budget   *verdict.Budget
	memo     *verdict.Memo[*node]
	matchers map[string]Matcher
	matching time.Duration // Spent in those.
}

// Compare returns why a reader's schema does not accept all that a writer's does.
func Compare(reader, writer *Schema, budget *verdict.Budget) verdict.Problems {
	c := comparison{budget: budget, memo: verdict.NewMemo[*node](budget), matchers: map[string]Matcher{}}
	return c.compare(reader.root, writer.root)
}

func (c *comparison) compare(reader, writer *node) verdict.Problems {
	return c.memo.Once(reader.resolved(), writer.resolved(), c.compareAnew)
}

func (c *comparison) accepts(reader, writer *node) bool { return len(c.compare(reader, writer)) == 0 }

func (c *comparison) compareAnew(reader, writer *node) verdict.Problems {
	c.budget.Spend(reader.weight() + writer.weight())
	switch {
	case reader.kind == anything || writer.kind == nothing:
		return nil
	case reader.kind.isCombined() || writer.kind.isCombined():
		return c.compareCombined(reader, writer)
	case reader.kind == integerKind && writer.kind == numberKind:
		return verdict.New("TYPE_NARROWED", "the reader takes only integers, and the writer any number")
	case !reader.kind.isLike(writer.kind):
		return typeChanged(reader, writer)
	}
	problems := compareLimits(reader, writer)
	switch reader.kind {
	case stringKind:
		return problems.And(comparePatterns(reader, writer))
	case enumKind:
		return compareValues(reader, writer)
	case objectKind:
		return problems.And(c.compareObjects(reader, writer))
	case arrayKind:
		return problems.And(c.compareArrays(reader, writer))
	case notKind:
		if !c.accepts(writer.target, reader.target) {
			return verdict.New("NOT_TYPE_EXTENDED", "the reader rules out more than the writer does").Under("not")
		}
	}
	return problems
}

// weight is about how many steps it takes to go through the node's own lists.
func (n *node) weight() int {
	weight := len(n.parts) + len(n.values) + len(n.properties) + len(n.required) + len(n.dependentSchemas)
	for _, names := range n.dependentNames {
		weight += 1 + len(names)
	}
	return weight
}

func typeChanged(reader, writer *node) verdict.Problems {
	return verdict.New("TYPE_CHANGED", "the reader has %s where the writer has %s", reader.kind, writer.kind)
}

// bounds lists the keywords that limit a value from one side, with the stem of their problems' codes.
var bounds = []struct {
	keyword, code string
	upper         bool
}{
	{"maxLength", "MAX_LENGTH", true}, {"minLength", "MIN_LENGTH", false},
	{"maximum", "MAXIMUM", true}, {"minimum", "MINIMUM", false},
	{"exclusiveMaximum", "EXCLUSIVE_MAXIMUM", true}, {"exclusiveMinimum", "EXCLUSIVE_MINIMUM", false},
	{"maxProperties", "MAX_PROPERTIES", true}, {"minProperties", "MIN_PROPERTIES", false},
	{"maxItems", "MAX_ITEMS", true}, {"minItems", "MIN_ITEMS", false},
}

func compareLimits(reader, writer *node) (problems verdict.Problems) {
	for _, bound := range bounds {
		ours, theirs := reader.limits[bound.keyword], writer.limits[bound.keyword]
		var found verdict.Problems
		switch {
		case ours == nil:
		case theirs == nil:
			found = verdict.New(bound.code+"_ADDED", "the reader has a limit that the writer lacks")
		case bound.upper && ours.Cmp(theirs) < 0:
			found = verdict.New(bound.code+"_DECREASED", "the reader's limit is lower than the writer's")
		case !bound.upper && ours.Cmp(theirs) > 0:
			found = verdict.New(bound.code+"_INCREASED", "the reader's limit is higher than the writer's")
		}
		problems = problems.And(found.Under(bound.keyword))
	}
	return problems.And(compareSteps(reader.limits["multipleOf"], writer.limits["multipleOf"]).Under("multipleOf"))
}

func compareSteps(reader, writer *big.Rat) verdict.Problems {
	switch {
	case reader == nil:
	case writer == nil:
		return verdict.New("MULTIPLE_OF_ADDED", "the reader has a multipleOf that the writer lacks")
	case !new(big.Rat).Quo(writer, reader).IsInt():
		return verdict.New("MULTIPLE_OF_CHANGED", "the reader's multipleOf does not divide the writer's")
	}
	return nil
}

func comparePatterns(reader, writer *node) verdict.Problems {
	switch {
	case reader.pattern == "" || reader.pattern == writer.pattern:
		return nil
	case writer.pattern == "":
		return verdict.New("PATTERN_ADDED", "the reader has a pattern that the writer lacks").Under("pattern")
	}
	return verdict.New("PATTERN_CHANGED", "the reader's pattern differs from the writer's").Under("pattern")
}

func compareValues(reader, writer *node) (problems verdict.Problems) {
	for _, value := range slices.Sorted(maps.Keys(writer.values)) {
		if !reader.values[value] {
			problems = problems.And(verdict.New("ENUM_ARRAY_NARROWED", "the reader lacks the value %.100s", value))
		}
	}
	return problems.Under("enum")
}

func (c *comparison) compareArrays(reader, writer *node) (problems verdict.Problems) {
	if reader.unique && !writer.unique {
		problems = verdict.New("UNIQUE_ITEMS_ADDED", "only the reader needs items to be unique").Under("uniqueItems")
	}
	switch {
	case reader.items == nil:
	case writer.items == nil:
		problems = problems.And(verdict.New("SCHEMA_ADDED", "only the reader has a schema for all items").Under("items"))
	default:
		problems = problems.And(c.compare(reader.items, writer.items).Under("items"))
	}
	for i := range max(len(reader.parts), len(writer.parts)) {
		problems = problems.And(c.compareItem(reader, writer, i).Under("items", strconv.Itoa(i)))
	}
	return problems.And(c.compareAdditional(reader, writer, "ITEMS", "items").Under("additionalItems"))
}

// compareItem compares one position of two tuples.
func (c *comparison) compareItem(reader, writer *node, i int) verdict.Problems {
	switch {
	case i >= len(reader.parts):
		return c.compareRemoved("ITEM", "item", reader.additional, writer.parts[i])
	case i >= len(writer.parts):
		return c.compareAdded("ITEM", "item", reader.parts[i], writer.additional)
	}
	return c.compare(reader.parts[i], writer.parts[i])
}
