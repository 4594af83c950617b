package jsonschema

import (
	"slices"
	"strconv"

	"github.com/tarnlog/tarn/compaction/lake/schema/verdict"
)

// An anyOf or a oneOf is a sum type, which may gain parts. An allOf is a product type, which may lose them.

// compareCombined compares two schemas of which at least one is a sum or a product.
func (c *comparison) compareCombined(reader, writer *node) verdict.Problems {
	readsWriter := func(part *node) bool { return c.accepts(part, writer) }
	readByReader := func(part *node) bool { return c.accepts(reader, part) }
	switch {
	case reader.kind.isCombined() && len(reader.parts) == 1:
		return c.compare(reader.parts[0], writer)
	case writer.kind.isCombined() && len(writer.parts) == 1:
		return c.compare(reader, writer.parts[0])
	case !writer.kind.isCombined():
		if reader.kind != allOf && slices.ContainsFunc(reader.parts, readsWriter) {
			return nil
		}
		return typeChanged(reader, writer).And(c.explain(reader.parts, writer))
	case !reader.kind.isCombined():
		if writer.kind == allOf && slices.ContainsFunc(writer.parts, readByReader) {
			return nil
		}
		return typeChanged(reader, writer)
	case writer.kind == allOf && reader.kind != allOf && slices.ContainsFunc(reader.parts, readsWriter):
		// A schema with both a type and an enum is a product, and may become part of a sum like any other.
		return nil
	case reader.kind != writer.kind && reader.kind != anyOf:
		return verdict.New("COMBINED_TYPE_CHANGED", "the reader has %s where the writer has %s", reader.kind, writer.kind)
	case reader.kind == allOf && len(reader.parts) > len(writer.parts):
		return verdict.New("PRODUCT_TYPE_EXTENDED", "the reader asks more of a value than the writer does")
	case reader.kind != allOf && len(reader.parts) < len(writer.parts):
		found := verdict.New("SUM_TYPE_NARROWED", "the reader has fewer alternatives than the writer")
		return found.Under(string(reader.kind))
	}
	return c.compareParts(reader, writer)
}

// compareParts needs a partner of its own for each part of the side that has fewer.
func (c *comparison) compareParts(reader, writer *node) (problems verdict.Problems) {
	m := matching{budget: c.budget, partners: make([]int, max(len(reader.parts), len(writer.parts)))}
	if reader.kind == allOf {
		m.fits = func(i, j int) bool { return c.accepts(reader.parts[i], writer.parts[j]) }
		for _, i := range m.unmatched(len(reader.parts)) {
			found := verdict.New("COMBINED_TYPE_SUBSCHEMAS_CHANGED", "the writer does not ensure the reader's %s",
				reader.parts[i].resolved().kind)
			for _, written := range sameKind(writer.parts, reader.parts[i]) {
				found = found.And(c.compare(reader.parts[i], written))
			}
			problems = problems.And(found)
		}
		return problems
	}
	m.fits = func(i, j int) bool { return c.accepts(reader.parts[j], writer.parts[i]) }
	for _, i := range m.unmatched(len(writer.parts)) {
		found := verdict.New("COMBINED_TYPE_SUBSCHEMAS_CHANGED", "no alternative of the reader is left for the writer's %s",
			writer.parts[i].resolved().kind)
		found = found.And(c.explain(reader.parts, writer.parts[i]))
		problems = problems.And(found.Under(string(writer.kind), strconv.Itoa(i)))
	}
	return problems
}

// explain returns what is wrong with the reader's part that was evidently meant for a writer's schema, if any was.
func (c *comparison) explain(parts []*node, writer *node) (problems verdict.Problems) {
	for _, part := range sameKind(parts, writer) {
		problems = problems.And(c.compare(part, writer))
	}
	return problems
}

// sameKind returns the one part that has the same kind as another node. It returns none if there are several.
func sameKind(parts []*node, other *node) (found []*node) {
	for _, part := range parts {
		if part.resolved().kind.isLike(other.resolved().kind) {
			found = append(found, part)
		}
		if len(found) > 1 {
			return nil
		}
	}
	return found
}

// matching pairs as many seekers as it can with a candidate each, by Kuhn's algorithm.
type matching struct {
	budget   *verdict.Budget
	fits     func(seeker, candidate int) bool
	partners []int // For each candidate, its seeker plus one, or 0.
}

// unmatched returns the seekers that are left over. There must be no more seekers than candidates.
func (m *matching) unmatched(seekers int) (left []int) {
	for seeker := range seekers {
		if !m.place(seeker, map[int]bool{}) {
			left = append(left, seeker)
		}
		if m.budget.Exhausted() {
			return nil
		}
	}
	return left
}

// place finds a candidate for a seeker, and moves other seekers if it must. It starts at the seeker's own
// position, where an unchanged part is.
func (m *matching) place(seeker int, tried map[int]bool) bool {
	for turn := range m.partners {
		candidate := (seeker + turn) % len(m.partners)
		if !m.budget.Spend(1) {
			return false
		}
		if tried[candidate] || !m.fits(seeker, candidate) {
			continue
		}
		tried[candidate] = true
		if m.partners[candidate] == 0 || m.place(m.partners[candidate]-1, tried) {
			m.partners[candidate] = seeker + 1
			return true
		}
	}
	return false
}
