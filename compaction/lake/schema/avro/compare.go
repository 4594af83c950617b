package avro

import (
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/schema/verdict"
)

// promotions lists, for a writer's kind, the other kinds that can read it.
var promotions = map[Kind][]Kind{
	Int:    {Long, Float, Double},
	Long:   {Float, Double},
	Float:  {Double},
	String: {Bytes},
	Bytes:  {String},
}

// branchesPerStep is how many of a union's branches can be passed over by name in the time of one step.
const branchesPerStep = 16

type comparison struct {
	budget *verdict.Budget
	memo   *verdict.Memo[*Type]
}

// Compare returns why a reader's schema cannot read all that a writer's can write. As in Java, logical types
// play no part.
func Compare(reader, writer *Schema, budget *verdict.Budget) verdict.Problems {
	c := comparison{budget: budget, memo: verdict.NewMemo[*Type](budget)}
	return c.compare(reader.Root, writer.Root)
}

func (c *comparison) compare(reader, writer *Type) verdict.Problems {
	return c.memo.Once(reader, writer, c.compareAnew)
}

func (c *comparison) compareAnew(reader, writer *Type) (problems verdict.Problems) {
	c.budget.Spend(len(reader.Aliases) + len(reader.Branches)/branchesPerStep + len(reader.Fields) + len(writer.Symbols))
	switch {
	case writer.Kind == Union:
		for _, branch := range writer.Branches {
			problems = problems.And(c.compare(reader, branch))
		}
		return problems
	case reader.Kind == Union:
		return c.compareBranches(reader, writer)
	case !suits(reader, writer) && reader.Kind == writer.Kind:
		return verdict.New("NAME_MISMATCH", "the reader's %s is named %s, and has no alias for the writer's %s",
			reader.Kind, reader.Name, writer.Name)
	case !suits(reader, writer):
		return verdict.New("TYPE_MISMATCH", "the reader's %s cannot read the writer's %s", reader.Label(), writer.Label())
	}
	switch reader.Kind {
	case Array:
		return c.compare(reader.Element, writer.Element).Under("items")
	case Map:
		return c.compare(reader.Element, writer.Element).Under("values")
	case Enum:
		return compareSymbols(reader, writer)
	case Record:
		for _, field := range reader.Fields {
			problems = problems.And(c.compareField(field, writer).Under(field.Name))
		}
	case Fixed:
		if reader.Size != writer.Size {
			return verdict.New("FIXED_SIZE_MISMATCH", "the reader's %s has %d bytes, and the writer's %d",
				reader.Name, reader.Size, writer.Size)
		}
	}
	return problems
}

// suits says whether two types match in kind and name, whatever they hold. Namespaces need not match.
func suits(reader, writer *Type) bool {
	if reader.Kind != writer.Kind {
		return slices.Contains(promotions[writer.Kind], reader.Kind)
	}
	return reader.ShortName() == writer.ShortName() || slices.Contains(reader.Aliases, writer.Name)
}

// compareBranches needs one branch of the reader's union that can read the writer's type.
func (c *comparison) compareBranches(union, writer *Type) verdict.Problems {
	var nearest verdict.Problems
	readable := false
	for _, branch := range union.Branches {
		c.budget.Spend(len(branch.Aliases))
		if c.budget.Exhausted() || !suits(branch, writer) {
			continue
		}
		problems := c.compare(branch, writer)
		readable = readable || len(problems) == 0
		nearest = nearest.And(problems)
	}
	switch {
	case readable:
		return nil
	case len(nearest) > 0:
		return nearest
	}
	return verdict.New("MISSING_UNION_BRANCH", "the reader's union has no branch for the writer's %s", writer.Label())
}

func compareSymbols(reader, writer *Type) (problems verdict.Problems) {
	if _, hasDefault := reader.Attributes.Text("default"); hasDefault {
		return nil
	}
	for _, symbol := range writer.Symbols {
		if _, known := reader.Position(symbol); !known {
			problems = problems.And(verdict.New("MISSING_ENUM_SYMBOLS",
				"the reader's enum %s lacks the symbol %s, and has no default", reader.Name, symbol))
		}
	}
	return problems
}

func (c *comparison) compareField(field *Field, writer *Type) verdict.Problems {
	if !c.budget.Spend(len(field.Aliases)) {
		return verdict.TooComplex
	}
	var matches []*Field
	for _, name := range append([]string{field.Name}, field.Aliases...) {
		if position, ok := writer.Position(name); ok {
			matches = append(matches, writer.Fields[position])
		}
	}
	_, hasDefault := field.Default()
	switch {
	case len(matches) > 1:
		return verdict.New("AMBIGUOUS_FIELD", "the reader's field and its aliases match the writer's %s and also its %s",
			matches[0].Name, matches[1].Name)
	case len(matches) == 1:
		return c.compare(field.Type, matches[0].Type)
	case hasDefault:
		return nil
	}
	return verdict.New("READER_FIELD_MISSING_DEFAULT_VALUE",
		"the reader's field %s has no default, and the writer lacks it", field.Name)
}
