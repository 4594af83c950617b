package decode_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

// requireLossless adds batches of documents, and returns how many became rows. Each row must give
// its document back. A twin, which never sees the dead letters and starts each batch from the
// table's schema alone, must make the same rows.
func requireLossless(t require.TestingT, batches ...[]string) (count int) {
	var known []arrow.Field
	rows := decodetest.NewRows(t, "json", nil, nil)
	for _, documents := range batches {
		twin := decodetest.NewRows(t, "json", known, nil)
		var accepted []string
		for _, document := range documents {
			if err := rows.Add(context.Background(), []byte(document)); err != nil {
				require.IsType(t, &decode.Undecodable{}, err)
				continue
			}
			require.True(t, json.Valid([]byte(strings.TrimPrefix(document, "\uFEFF"))), "%q", document)
			require.NoError(t, twin.Add(context.Background(), []byte(document)))
			accepted = append(accepted, document)
		}
		require.Equal(t, twin.Bytes(), rows.Bytes())
		b := decodetest.Finish(t, rows)
		require.Equal(t, decodetest.Finish(t, twin), b)
		decodetest.RequireEvolved(t, arrow.StructOf(known...), arrow.StructOf(b.Fields...))
		require.Len(t, b.Rows, len(accepted))
		for i, document := range accepted {
			decodetest.RequireGivesBack(t, document, b.Fields, b.Rows[i])
		}
		known, count = b.Fields, count+len(accepted)
	}
	return count
}

func TestEveryRowGivesItsDocumentBack(t *testing.T) {
	t.Parallel()
	document := rapid.Custom(func(t *rapid.T) string {
		return decodetest.DriftingJSON(func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") })
	})
	rows := 0
	rapid.Check(t, func(t *rapid.T) {
		rows += requireLossless(t, rapid.SliceOfN(rapid.SliceOfN(document, 1, 20), 1, 4).Draw(t, "batches")...)
	})
	require.Greater(t, rows, 200)
}

// goJSON returns the documents that a go command prints.
func goJSON(t testing.TB, stdin string, args ...string) (documents []string) {
	cmd := exec.Command("go", args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.Output()
	require.NoError(t, err)
	for d := json.NewDecoder(bytes.NewReader(output)); d.More(); {
		var document json.RawMessage
		require.NoError(t, d.Decode(&document))
		documents = append(documents, string(document))
	}
	return documents
}

func TestGosOwnJSONMakesNoDeadLetters(t *testing.T) {
	t.Parallel()
	const testOutput = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n=== RUN   TestB\n    b_test.go:1: <\"é\">\n--- FAIL: TestB (0.25s)\nFAIL\n"
	for _, documents := range [][]string{
		goJSON(t, "", "list", "-json", "std"),
		goJSON(t, testOutput, "tool", "test2json", "-t"),
	} {
		half := len(documents) / 2
		require.Greater(t, half, 3)
		require.Equal(t, len(documents), requireLossless(t, documents[:half], documents[half:]))
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":1,"l":[{"x":[1]}]}`, `{"a":1.5,"l":[{"x":[0.5,null]},{}]}`, `{"a":"s","A":{"":[]}}`)
	f.Add(`{"a":1e999}`, `{"a":18446744073709551616,"_rest":[1,"x"]}`, `{"a":"\ud83d\ude00\\ud800"} `)
	f.Add(`{"a":-0.0e+1}`, `{"a":1.}`, `{"a":[true,]}`)
	f.Fuzz(func(t *testing.T, first, second, third string) {
		for _, document := range []string{first, second, third} {
			if hasRepeatedKey(document) {
				return
			}
		}
		requireLossless(t, []string{first, second}, []string{third, first})
	})
}

// hasRepeatedKey finds {"a":1,"a":2}, of which encoding/json keeps only one value.
func hasRepeatedKey(document string) bool {
	var value any
	d := json.NewDecoder(strings.NewReader(strings.TrimPrefix(document, "\uFEFF")))
	d.UseNumber()
	if d.Decode(&value) != nil {
		return false
	}
	again, _ := json.Marshal(value)
	return strings.Count(document, ":") != bytes.Count(again, []byte(":"))
}
