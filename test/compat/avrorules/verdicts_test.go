//go:build compat

package avrorules

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/schema"
	"github.com/tarnlog/tarn/test/internal/peers"
)

const pairs = 6000

var problemCode = regexp.MustCompile(`\(([A-Z_]+)\)$`)

func TestVerdictsAndTextsEqualThoseOfJava(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
	var asked []string
	for range pairs {
		first, second := g.pair()
		asked = append(asked, first+"\t"+second)
	}
	var complaints bytes.Buffer
	java := peers.Avro(t.Context(), "Verdicts.java")
	java.Stdin, java.Stderr = strings.NewReader(strings.Join(asked, "\n")), &complaints
	output, err := java.Output()
	require.NoError(t, err, complaints.String())
	answers := strings.Split(strings.TrimSpace(string(output)), "\n")
	require.Len(t, answers, pairs)

	seen, differences := map[string]int{}, 0
	for i, line := range asked {
		firstText, secondText, _ := strings.Cut(line, "\t")
		first, _ := schema.Parse(&schema.Source{Text: firstText})
		second, _ := schema.Parse(&schema.Source{Text: secondText})
		ours := []string{printed(first), printed(second), verdict(first, second, seen), verdict(second, first, seen)}
		if !assert.Equal(t, strings.Split(answers[i], "\t"), ours, "%s\n%s", firstText, secondText) {
			differences++
		}
		require.Less(t, differences, 5, "after %d pairs", i+1)
	}

	t.Logf("%d pairs, each in both directions: %v", pairs, seen)
	for _, outcome := range []string{
		"COMPATIBLE", "invalid", "NAME_MISMATCH", "TYPE_MISMATCH", "FIXED_SIZE_MISMATCH", "MISSING_ENUM_SYMBOLS",
		"MISSING_UNION_BRANCH", "READER_FIELD_MISSING_DEFAULT_VALUE", "AMBIGUOUS_FIELD",
	} {
		assert.Greater(t, seen[outcome], 20, "the pairs hardly try %s", outcome)
	}
}

func printed(s *schema.Schema) string {
	if s == nil {
		return "invalid"
	}
	return s.Text()
}

// verdict answers as Verdicts.java does, and counts the outcome or the first reason in seen.
func verdict(reader, writer *schema.Schema, seen map[string]int) string {
	if reader == nil || writer == nil {
		seen["invalid"]++
		return "invalid"
	}
	reasons := schema.Backward.Check(reader, []*schema.Schema{writer})
	if len(reasons) == 0 {
		seen["COMPATIBLE"]++
		return "COMPATIBLE"
	}
	seen[problemCode.FindStringSubmatch(reasons[0])[1]]++
	return "INCOMPATIBLE"
}
