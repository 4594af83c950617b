package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsonschema"
	"github.com/tarnlog/tarn/compaction/lake/schema/protobuf"
	"github.com/tarnlog/tarn/compaction/lake/schema/verdict"
)

// Level says which earlier versions a new schema must be compatible with, and in which direction.
type Level string

// Backward means that the new schema reads what the last one wrote, and forward the reverse. Full means both.
// A transitive level asks the same of every earlier version.
const (
	None               Level = "NONE"
	Backward           Level = "BACKWARD"
	BackwardTransitive Level = "BACKWARD_TRANSITIVE"
	Forward            Level = "FORWARD"
	ForwardTransitive  Level = "FORWARD_TRANSITIVE"
	Full               Level = "FULL"
	FullTransitive     Level = "FULL_TRANSITIVE"
)

const transitiveSuffix = "_TRANSITIVE"

var levels = []Level{None, Backward, BackwardTransitive, Forward, ForwardTransitive, Full, FullTransitive}

// ParseLevel reads a level's name, in either case.
func ParseLevel(text string) (Level, error) {
	level := Level(strings.ToUpper(text))
	if !slices.Contains(levels, level) {
		return "", fmt.Errorf("the compatibility level is %.40q, and must be one of %v", text, levels)
	}
	return level, nil
}

// Transitive says whether the level looks at every earlier version, and not only the last.
func (l Level) Transitive() bool { return strings.HasSuffix(string(l), transitiveSuffix) }

// Check returns why next may not follow the earlier schemas, which are given oldest first. It returns nothing if
// it may. The reasons are about the newest version that stands in the way.
func (l Level) Check(next *Schema, earlier []*Schema) (reasons []string) {
	direction := Level(strings.TrimSuffix(string(l), transitiveSuffix))
	if direction == None {
		return nil
	}
	for i, old := range slices.Backward(earlier) {
		name := "the previous schema"
		if back := len(earlier) - i; back > 1 {
			name = fmt.Sprintf("the schema %d versions back", back)
		}
		if old.typ != next.typ {
			return []string{fmt.Sprintf("the new schema's type is %s, and that of %s is %s", next.typ, name, old.typ)}
		}
		if direction != Forward {
			for _, problem := range next.problemsReading(old) {
				reasons = append(reasons, fmt.Sprintf("the new schema cannot read data of %s: %s", name, problem))
			}
		}
		if direction != Backward {
			for _, problem := range old.problemsReading(next) {
				reasons = append(reasons, fmt.Sprintf("%s cannot read data of the new schema: %s", name, problem))
			}
		}
		if len(reasons) > 0 || !l.Transitive() {
			break
		}
	}
	return reasons
}

// problemsReading returns why s cannot read what a schema of the same type wrote.
func (s *Schema) problemsReading(writer *Schema) verdict.Problems {
	budget := verdict.NewBudget(s.sizeBytes + writer.sizeBytes)
	var problems verdict.Problems
	switch s.typ {
	case Avro:
		problems = avro.Compare(s.Avro(), writer.Avro(), budget)
	case Protobuf:
		problems = protobuf.Compare(s.Protobuf(), writer.Protobuf(), budget)
	case JSON:
		problems = jsonschema.Compare(s.JSON(), writer.JSON(), budget)
	}
	if budget.Exhausted() {
		return verdict.TooComplex
	}
	return problems
}
