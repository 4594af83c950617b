package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	partitionByKey    = "iceberg.partition.by"
	unpartitioned     = "none"
	timestampField    = "_timestamp"
	maxPartitionTerms = 8
)

var (
	timeTransforms = []string{"hour", "day", "month", "year"}
	// partitionTerm matches a field, or a transform with one or two arguments, and the comma after it.
	partitionTerm = regexp.MustCompile(`^\s*([^(),]*[^(),\s])\s*(?:\(\s*([^(),]*?)\s*(?:,\s*([^(),]*?)\s*)?\)\s*)?(,|$)`)

	partitionTerms = format[string]{kmsg.ConfigTypeString, "", func(text string) (string, error) {
		terms, err := ParsePartitioning(text)
		return FormatPartitioning(terms), err
	}}
)

// PartitionTerm is one of the terms of iceberg.partition.by.
type PartitionTerm struct {
	// Transform is identity, hour, day, month, year, bucket or truncate. The last two have a Width.
	Transform string
	Width     int
	// Field is a value's field or a column's name, with dots between the levels.
	Field string
}

// IsOfTime reports whether the transform takes a date or a time.
func (t PartitionTerm) IsOfTime() bool { return slices.Contains(timeTransforms, t.Transform) }

// IcebergTransform spells the transform as a table's metadata does.
func (t PartitionTerm) IcebergTransform() string {
	if t.Width > 0 {
		return fmt.Sprintf("%s[%d]", t.Transform, t.Width)
	}
	return t.Transform
}

// String returns the shortest text that parses to the term.
func (t PartitionTerm) String() string {
	switch {
	case t.IsOfTime() && t.Field == timestampField:
		return t.Transform
	case t.Transform == "identity" && !isPartitionKeyword(t.Field):
		return t.Field
	case t.Width > 0:
		return fmt.Sprintf("%s(%d, %s)", t.Transform, t.Width, t.Field)
	}
	return fmt.Sprintf("%s(%s)", t.Transform, t.Field)
}

func isPartitionKeyword(word string) bool {
	return strings.EqualFold(word, unpartitioned) || slices.Contains(timeTransforms, strings.ToLower(word))
}

// FormatPartitioning inverts ParsePartitioning.
func FormatPartitioning(terms []PartitionTerm) string {
	if len(terms) == 0 {
		return unpartitioned
	}
	var texts []string
	for _, term := range terms {
		texts = append(texts, term.String())
	}
	return strings.Join(texts, ", ")
}

// ParsePartitioning reads a value of iceberg.partition.by, such as "day(created_at), region, bucket(16, id)".
func ParsePartitioning(text string) (terms []PartitionTerm, err error) {
	if strings.EqualFold(strings.TrimSpace(text), unpartitioned) {
		return nil, nil
	}
	for more := true; more; {
		parts := partitionTerm.FindStringSubmatch(text)
		if parts == nil {
			return nil, errors.New("must be none, or terms such as day, day(created_at), region and bucket(16, id) with commas between them")
		}
		term, err := parsePartitionTerm(parts[1], strings.Contains(parts[0], "("), parts[2], parts[3])
		if err != nil {
			return nil, err
		}
		clashes := func(other PartitionTerm) bool {
			return other == term || other.Field == term.Field && other.IsOfTime() && term.IsOfTime()
		}
		if slices.ContainsFunc(terms, clashes) {
			return nil, fmt.Errorf("must not partition by %s twice", quote(term.Field))
		}
		if len(terms) == maxPartitionTerms {
			return nil, fmt.Errorf("must have at most %d terms", maxPartitionTerms)
		}
		terms = append(terms, term)
		text, more = text[len(parts[0]):], parts[4] != ""
	}
	return terms, nil
}

// parsePartitionTerm also takes the spellings of Spark, days(x), and of Trino, bucket(id, 16).
func parsePartitionTerm(word string, isCall bool, first, second string) (PartitionTerm, error) {
	transform := strings.ToLower(word)
	switch {
	case !isCall && transform == unpartitioned:
		return PartitionTerm{}, errors.New("must not have none beside other terms")
	case !isCall && isPartitionKeyword(word):
		return PartitionTerm{Transform: transform, Field: timestampField}, nil
	case !isCall:
		return PartitionTerm{Transform: "identity", Field: word}, nil
	case transform == "bucket" || transform == "truncate":
		if _, err := strconv.Atoi(first); err != nil {
			first, second = second, first
		}
		width, err := strconv.ParseInt(first, 10, 32)
		if err != nil || width < 1 || second == "" {
			return PartitionTerm{}, fmt.Errorf("must give %s a number of at least 1 and a field, as in %[1]s(16, id)", transform)
		}
		return PartitionTerm{Transform: transform, Width: int(width), Field: second}, nil
	}
	term := PartitionTerm{Transform: strings.TrimSuffix(transform, "s"), Field: first}
	if !term.IsOfTime() && transform != "identity" {
		return term, fmt.Errorf("must use identity, hour, day, month, year, bucket or truncate, and not %s", quote(word))
	}
	if first == "" || second != "" {
		return term, fmt.Errorf("must give %s one field", transform)
	}
	return term, nil
}
