// Package verdict has what the comparisons of all three kinds of schema share: their findings, and their bounds.
package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxProblems  = 20
	maxPathBytes = 500
	maxDepth     = 5000

	baseSteps    = 500_000
	stepsPerByte = 4
)

// Problem is one reason why a reader's schema cannot read what a writer's wrote.
type Problem struct {
	Path  string // Steps from the top of the schema, each after a slash.
	Code  string // The name that Avro or Confluent has for this kind of problem.
	Cause string
}

func (p Problem) String() string {
	return fmt.Sprintf("at %s, %s (%s)", cmp.Or(p.Path, "/"), p.Cause, p.Code)
}

// Problems is empty if two schemas are compatible. Its methods never change a list, so lists can be shared.
type Problems []Problem

// TooComplex is the verdict of a comparison that ran out of its budget.
var TooComplex = New("TOO_COMPLEX", "the schemas have too many combinations of types to compare")

// New returns one problem, at the place that is being compared.
func New(code, format string, args ...any) Problems {
	return Problems{{Code: code, Cause: fmt.Sprintf(format, args...)}}
}

// And returns both lists, cut off at a length that a person would read.
func (p Problems) And(more Problems) Problems {
	if len(more) == 0 || len(p) >= maxProblems {
		return p
	}
	both := slices.Concat(p, more)
	return both[:min(len(both), maxProblems)]
}

// Under returns the problems as they look from further up. A very long path keeps only its end.
func (p Problems) Under(steps ...string) Problems {
	if len(p) == 0 {
		return nil
	}
	moved := slices.Clone(p)
	for i := range moved {
		path := "/" + strings.Join(steps, "/") + moved[i].Path
		if len(path) > maxPathBytes {
			path = "..." + strings.ToValidUTF8(path[len(path)-maxPathBytes:], "")
		}
		moved[i].Path = path
	}
	return moved
}

// Budget bounds one comparison. Unions and recursion can pair every type of one schema with every type of the
// other, so without it the work could grow with the square of their size.
type Budget struct {
	steps int
	depth int
}

// NewBudget returns the budget for two schemas that have this size together.
func NewBudget(sizeBytes int) *Budget { return &Budget{steps: baseSteps + stepsPerByte*sizeBytes} }

// Spend takes steps from the budget, and says whether the comparison may go on.
func (b *Budget) Spend(steps int) bool {
	b.steps -= steps
	return !b.Exhausted()
}

// Exhaust gives up on the comparison.
func (b *Budget) Exhaust() { b.steps = -1 }

// Exhausted says that the comparison was cut short, so that its result means nothing.
func (b *Budget) Exhausted() bool { return b.steps < 0 }

// Memo compares each pair of types once.
type Memo[T comparable] struct {
	budget  *Budget
	results map[[2]T]Problems
}

// NewMemo returns a memo that spends from a budget.
func NewMemo[T comparable](budget *Budget) *Memo[T] {
	return &Memo[T]{budget: budget, results: map[[2]T]Problems{}}
}

// Once returns what compare finds for a pair. A pair that is met again while it is being compared counts as
// compatible there, which ends the recursion of recursive types.
func (m *Memo[T]) Once(reader, writer T, compare func(reader, writer T) Problems) Problems {
	pair := [2]T{reader, writer}
	if m.budget.depth >= maxDepth {
		m.budget.Exhaust()
	}
	if !m.budget.Spend(1) {
		return TooComplex
	}
	if problems, known := m.results[pair]; known {
		return problems
	}
	const stepsToRemember = 4
	m.budget.Spend(stepsToRemember)
	m.results[pair] = nil
	m.budget.depth++
	problems := compare(reader, writer)
	m.budget.depth--
	m.results[pair] = problems
	return problems
}
