package columns

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

func TestAnUnfitValueCostsOnlyItself(t *testing.T) {
	t.Parallel()
	long, text := &tape.Type{Kind: tape.Long}, &tape.Type{Kind: tape.String}
	declared := &tape.Type{Kind: tape.Struct, Fields: []tape.Field{
		{Name: "n", Type: long},
		{Name: "list", Type: &tape.Type{Kind: tape.List, Element: long}},
		{Name: "keys", Type: &tape.Type{Kind: tape.Map, Key: text, Element: long}},
		{Name: "inner", Type: &tape.Type{Kind: tape.Struct, Fields: []tape.Field{{Name: "n", Type: long}}}},
	}}
	var tokens tape.Tape
	unfit := tape.Token{Kind: tape.Unfit, Bytes: []byte(`"odd"`)}
	member := unfit
	member.Key = []byte("n")
	container := func(field int32, count int, members ...tape.Token) {
		f := declared.Fields[field]
		at := tokens.Add(tape.Token{Kind: f.Type.Kind, Key: []byte(f.Name), Field: field})
		for _, token := range members {
			tokens.Add(token)
		}
		tokens.Close(at, count)
	}
	tokens.Add(tape.Token{Kind: tape.Struct})
	tokens.Add(member)
	container(1, 2, tape.Token{Kind: tape.Long, Int: 1}, unfit)
	container(2, 1, unfit, tape.Token{Kind: tape.Long, Int: 2})
	container(3, 1, member)
	tokens.Close(0, 4)

	table := New(nil, nil)
	require.NoError(t, table.Add(Parsed{Tokens: tokens, Plan: NewPlan(declared)}, Parsed{}))
	require.EqualValues(t, 4, table.RestValues())
	fields, arrays := table.Finish()
	row := map[string]any{}
	for i, field := range fields {
		row[field.Name] = arrays[i].GetOneForMarshal(0)
	}
	got, err := json.Marshal(row)
	require.NoError(t, err)
	require.JSONEq(t, `{"n":null,"list":[1,null],"keys":null,"inner":{"n":null,"_rest":[{"key":"n","value":"\"odd\""}]},
		"_rest":[{"key":"n","value":"\"odd\""},{"key":"list","value":"[1,\"odd\"]"},{"key":"keys","value":"{\"\\\"odd\\\"\":2}"}]}`, string(got))
	require.Zero(t, table.RestValues())
}
