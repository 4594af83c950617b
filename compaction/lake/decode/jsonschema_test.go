package decode_test

import (
	"testing"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

const (
	jsonEverything = `{"type":"object","$defs":{"node":{"properties":{"n":{"type":"integer"},"next":{"$ref":"#/$defs/node"}}}},
		"allOf":[{"properties":{"id":{"type":"integer"}}}],
		"properties":{
			"price":{"type":"number"}, "absent":{"type":["null","boolean"]}, "state":{"enum":["NEW","PAID"]},
			"at":{"type":"string","format":"date-time"}, "day":{"oneOf":[{"type":"null"},{"type":"string","format":"date"}]},
			"tags":{"type":"array","items":{"type":"string"}}, "counts":{"type":"object","additionalProperties":{"type":"integer"}},
			"either":{"type":["string","integer"]}, "chain":{"$ref":"#/$defs/node"}}}`
	jsonEverythingRecord = `{"id":1,"price":2,"state":"NEW","at":"2026-01-02T03:04:05.5+01:00","day":"1969-12-31","tags":[],
		"counts":{"a":1},"either":"x","chain":{"n":1,"next":{"n":2}}}`
)

func TestJSONSchemaTypes(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	start := m.register("JSON", jsonEverything)
	decodetest.Play(t, "registry", m.Registry, "id int64, price float64, absent bool, state utf8, at timestampUTC, day date32, tags []utf8, "+
		"counts map[utf8]int64, either utf8, chain {n int64, next utf8}, at_nanos int32, extra bool, _rest map[utf8]utf8",
		decodetest.Becomes(start+jsonEverythingRecord, `{"id":1,"price":2,"state":"NEW","at":"2026-01-02 02:04:05.5","day":"1969-12-31","tags":[],
			"counts":{"a":1},"either":"\"x\"","chain":{"n":1,"next":"{\"n\":2}"}}`), decodetest.Commit,
		decodetest.Becomes(start+`{"either":5,"at":"2026-01-02T03:04:05.000000001Z","extra":true}`, `{"either":"5","at":"2026-01-02 03:04:05","at_nanos":1,"extra":true}`),
		decodetest.Becomes(start+`{"at":"2026-01-02T03:04:05.0000000001Z"}`, `{"at":"2026-01-02 03:04:05","_rest":{"at":"\"2026-01-02T03:04:05.0000000001Z\""}}`),
		decodetest.Becomes(start+`{"id":"one","day":"soon"}`, `{"_rest":{"id":"\"one\"","day":"\"soon\""}}`), decodetest.Becomes(start+`null`, `{}`),
		decodetest.Dies(start+`{"id":`, "does not match schema 1"))
}

func TestJSONSchemaReferencesAndEvolution(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	m.share("geo.json", "JSON", `{"definitions":{"x":{"type":"integer"},"point":{"properties":{"x":{"$ref":"#/definitions/x"}}}}}`)
	v1 := m.register("JSON", `{"properties":{"p":{"$ref":"geo.json#/definitions/point"},"n":{"type":"integer"},"far":{"$ref":"missing.json"}}}`, "geo.json")
	v2 := m.register("JSON", `{"properties":{"n":{"type":"string"}}}`)
	list := m.register("JSON", `{"type":"array","items":{"type":"number"}}`)
	decodetest.Play(t, "registry", m.Registry, "p {x int64}, n int64, far utf8, _rest map[utf8]utf8, value []float64, free int64",
		decodetest.Becomes(v1+`{"p":{"x":1},"n":1,"far":[1]}`, `{"p":{"x":1},"n":1,"far":"[1]"}`), decodetest.Commit,
		decodetest.Becomes(v2+`{"n":"one"}`, `{"_rest":{"n":"\"one\""}}`), decodetest.Becomes(v1+`{"n":2}`, `{"n":2}`),
		decodetest.Becomes(list+`[1]`, `{"value":[1]}`), decodetest.Becomes(m.register("JSON", `{"type":"object"}`)+`{"free":1}`, `{"free":1}`))
}

func TestJSONSchemaListsAndMapsKeepTheirRows(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	start := m.register("JSON", `{"properties":{"times":{"type":"array","items":{"type":"string","format":"date-time"}},
		"counts":{"type":"object","additionalProperties":{"type":"integer"}}}}`)
	decodetest.Play(t, "registry", m.Registry, "times []timestampUTC, counts map[utf8]float64, _rest map[utf8]utf8",
		decodetest.Becomes(start+`{"times":["2026-01-02T03:04:05.000001002Z"],"counts":{"a":1}}`,
			`{"times":["2026-01-02 03:04:05.000001"],"counts":{"a":1},"_rest":{"times":"[\"2026-01-02T03:04:05.000001002Z\"]"}}`), decodetest.Commit,
		decodetest.Becomes(start+`{"times":[1],"counts":{"a":0.5}}`, `{"counts":{"a":0.5},"_rest":{"times":"[1]"}}`),
		decodetest.Becomes(start+`{"counts":{"a":1,"a":2}}`, `{"_rest":{"counts":"{\"a\":1,\"a\":2}"}}`))
}
