package jsonschema

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"time"

	"github.com/dlclark/regexp2"
)

// matchTimeout bounds one match of a pattern that needs backtracking.
const matchTimeout = 100 * time.Millisecond

// checkPattern refuses what is malformed in every dialect. Java has syntax that Go lacks, which must pass.
func checkPattern(pattern string) error {
	_, err := syntax.Parse(pattern, syntax.Perl)
	fault, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return nil
	}
	switch fault.Code {
	case syntax.ErrMissingParen, syntax.ErrUnexpectedParen, syntax.ErrMissingBracket, syntax.ErrTrailingBackslash,
		syntax.ErrMissingRepeatArgument:
		return errors.New(string(fault.Code))
	}
	return nil
}

// Matcher says whether a pattern occurs in a text. It fails if finding out takes too long.
type Matcher func(text string) (bool, error)

// CompilePattern uses Go's engine, which takes linear time, unless the pattern looks around or refers back.
func CompilePattern(pattern string) (Matcher, error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return func(text string) (bool, error) { return linear.MatchString(text), nil }, nil
	}
	backtracking, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil {
		return nil, err
	}
	backtracking.MatchTimeout = matchTimeout
	return backtracking.MatchString, nil
}

// maxMatching is how long one comparison may spend on matching names with patterns.
const maxMatching = 2 * time.Second

// programSize is about how many instructions a pattern compiles to. A counted repetition, as in a{999}, takes one for each.
func programSize(pattern string) int {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil { // The other engine counts as it goes.
		return len(pattern)
	}
	return max(instructions(parsed), len(pattern))
}

func instructions(expression *syntax.Regexp) int {
	size := 1 + len(expression.Rune)
	for _, part := range expression.Sub {
		size += instructions(part)
	}
	return size * max(expression.Min, expression.Max, 1)
}
