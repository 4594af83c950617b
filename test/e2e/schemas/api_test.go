package schemas

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func start(t *testing.T, options ...tarntest.Option) (caller, *tarntest.Cluster) {
	t.Parallel()
	c := tarntest.Start(t, options...)
	return at(t, c, 1), c
}

func TestSchemasAreRegisteredOnceAndFoundByEveryName(t *testing.T) {
	r, c := start(t)
	r.gives(`[]`, "GET /subjects/")
	r.gives(`{}`, "GET ")
	first := r.register("t-value", body(record("R")))
	require.Equal(t, first, r.register("t-value", "\ufeff"+body(" \r\n"+record("R"), `"id":-1`, `"version":0`)))
	second := r.register(":.:t-value", body(record("R", optional("a"))))
	require.Equal(t, []int{1, 1, 2, 2}, []int{first.ID, first.Version, second.ID, second.Version})
	require.Equal(t, 1, r.register("u-value", body(record("R"))).ID)

	r.gives(`["t-value","u-value"]`, "GET /subjects")
	r.gives(`["u-value"]`, "GET /subjects?subjectPrefix=u")
	r.gives(`[2]`, "GET /subjects/t-value/versions?offset=1&limit=-1")
	r.gives(`[{"subject":"t-value","version":1},{"subject":"u-value","version":1}]`, "GET /schemas/ids/1/versions")
	r.gives(`["t-value"]`, "GET /schemas/ids/2/subjects")
	r.gives(record("R"), "GET /schemas/ids/1/schema")
	r.gives(record("R", optional("a")), "GET /subjects/t-value/versions/latest/schema")
	require.JSONEq(t, record("R"), r.version("GET /schemas/guids/"+first.GUID).Schema)
	require.Equal(t, 1, r.version("POST /subjects/t-value", body(record("R"))).Version)
	require.Equal(t, 2, strings.Count(r.ok("GET /schemas?latestOnly=true"), `"subject"`))

	r.refuses(40401, "GET /subjects/none/versions")
	r.refuses(40401, "POST /subjects/none", body(record("R")))
	r.refuses(40402, "GET /subjects/t-value/versions/3")
	r.refuses(40403, "GET /schemas/ids/3")
	r.refuses(40403, "POST /subjects/t-value", body(record("Other")))
	r.refuses(42202, "GET /subjects/t-value/versions/0")
	r.refuses(42201, "POST /subjects/t-value/versions", body(`{"type":"nothing"}`))
	r.refuses(42201, "POST /subjects/t-value/versions", body(`<a/>`, `"schemaType":"XML"`))
	r.refuses(42208, "POST /subjects/:.other:t-value/versions", body(record("R")))
	r.refuses(42209, "POST /subjects/t-value/versions", body(strings.Repeat(" ", 1<<20)+record("R")))
	r.refuses(400, "POST /subjects/t-value/versions", `{"schema":`)
	r.refuses(404, "GET /associations/resources/-/t")
	require.EqualValues(t, 2, rig.Metric(t, c, 1, "tarn_registry_schemas"))
	require.EqualValues(t, 4, rig.Metric(t, c, 1, `tarn_registry_requests_total{operation="register",status="200"}`))
}

func TestLevelsDecideWhatMayFollow(t *testing.T) {
	r, _ := start(t)
	asString := body(record("R", `{"name":"a","type":"string","default":""}`))
	r.register("s", body(record("R", optional("a"))))
	require.Contains(t, r.refuses(40901, "POST /subjects/s/versions", asString), "against version 1")
	r.register("s", body(record("R")))
	r.gives(`{"is_compatible":true}`, "POST /compatibility/subjects/s/versions", asString)
	r.gives(`{"is_compatible":false}`, "POST /compatibility/subjects/s/versions/1", asString)
	r.gives(`{"is_compatible":true,"messages":[]}`, "POST /compatibility/subjects/new/versions/latest?verbose=True", asString)

	r.gives(`{"compatibilityLevel":"BACKWARD"}`, "GET /config")
	r.refuses(40408, "GET /config/s")
	r.refuses(42203, "PUT /config", `{"compatibility":"SIDEWAYS"}`)
	r.refuses(42205, "PUT /config/s", `{"alias":"other"}`)
	r.gives(`{"compatibility":"FULL_TRANSITIVE"}`, "PUT /config", `{"compatibility":"full_transitive"}`)
	r.gives(`{"compatibilityLevel":"FULL_TRANSITIVE"}`, "GET /config/s?defaultToGlobal=true")
	r.refuses(40901, "POST /subjects/s/versions", asString)
	r.gives(`{"is_compatible":true}`, "POST /compatibility/subjects/s/versions/latest", asString)
	r.ok("PUT /config/s", `{"compatibility":"NONE"}`)
	require.Equal(t, 3, r.register("s", asString).Version)
	r.gives(`{"compatibilityLevel":"NONE"}`, "DELETE /config/s")
	r.refuses(40401, "DELETE /config/s")

	one, other := body(`{"type":"object","title":"x"}`, `"schemaType":"JSON"`), body(`{"title":"x","type":"object"}`, `"schemaType":"JSON"`)
	normal := r.version("POST /subjects/j/versions?normalize=true", one)
	r.ok("PUT /config/j", `{"normalize":true}`)
	require.Equal(t, normal, r.register("j", one))
	require.Equal(t, normal, r.register("j", other))
}

func TestDeletionIsSoftFirstAndSparesWhatIsReferredTo(t *testing.T) {
	r, _ := start(t)
	order := body(record("Order", needsPlace), refersToPlace)
	r.refuses(42201, "POST /subjects/o/versions", order)
	r.register("geo%2Fplace", body(record("Place")))
	r.register("o", order)
	r.gives(`[2]`, "GET /subjects/geo%2Fplace/versions/1/referencedby")
	r.refuses(42206, "DELETE /subjects/geo%2Fplace")

	r.refuses(40405, "DELETE /subjects/o?permanent=true")
	r.refuses(40407, "DELETE /subjects/o/versions/1?permanent=true")
	r.gives(`1`, "DELETE /subjects/o/versions/latest")
	r.refuses(40406, "DELETE /subjects/o/versions/1")
	r.refuses(40404, "DELETE /subjects/o")
	r.refuses(40401, "GET /subjects/o/versions/1")
	r.gives(`["o"]`, "GET /subjects?deletedOnly=true")
	r.gives(`[]`, "GET /subjects/geo%2Fplace/versions/1/referencedby")
	require.Equal(t, 2, r.version("GET /subjects/o/versions/1?deleted=true").ID)
	require.Contains(t, r.ok("GET /schemas/ids/2"), refersToPlace)

	again := r.register("o", order)
	require.Equal(t, []int{2, 2}, []int{again.ID, again.Version})
	r.gives(`[2]`, "DELETE /subjects/o")
	r.gives(`[1,2]`, "DELETE /subjects/o?permanent=true")
	r.refuses(40403, "GET /schemas/ids/2")
	require.Equal(t, 3, r.register("o", order).ID)
}

func TestModesFreezeASubjectOrLetItKeepItsIDs(t *testing.T) {
	r, _ := start(t)
	const guid = "11111111-2222-3333-4444-555555555555"
	imported := body(record("R", `{"name":"a","type":"int"}`), `"id":500`, `"version":9`, `"guid":"`+guid+`"`)
	r.register("s", body(record("R")))
	r.refuses(42205, "POST /subjects/s/versions", imported)
	r.refuses(40409, "GET /mode/s")
	r.refuses(42204, "PUT /mode", `{"mode":"SIDEWAYS"}`)
	r.refuses(42205, "PUT /mode", `{"mode":"IMPORT"}`)
	r.gives(`{"mode":"IMPORT"}`, "PUT /mode/s?force=true", `{"mode":"IMPORT"}`)
	require.Equal(t, version{ID: 500, Version: 9, GUID: guid}, r.register("s", imported))
	require.Equal(t, 500, r.register("s", imported).ID)
	r.refuses(42205, "POST /subjects/s/versions", body(record("R", optional("b"))))
	r.refuses(42205, "POST /subjects/s/versions", body(record("Other"), `"id":1`))
	r.gives(`{"mode":"IMPORT"}`, "DELETE /mode/s")

	r.ok("PUT /mode", `{"mode":"READONLY"}`)
	require.Equal(t, 1, r.register("s", body(record("R"))).ID, "producers go on")
	r.refuses(42205, "POST /subjects/new/versions", body(record("R")))
	r.refuses(42205, "DELETE /subjects/s")
	r.refuses(42205, "PUT /config/s", `{"compatibility":"NONE"}`)
	r.ok("PUT /mode/new", `{"mode":"READWRITE"}`)
	require.Equal(t, 501, r.register("new", body(record("New"))).ID)
}

func TestMetadataAndRulesAreKeptAndPassedOnToTheNextVersion(t *testing.T) {
	r, _ := start(t)
	const contract = `"metadata":{"properties":{"owner":"ada"}},"ruleSet":{"domainRules":[{"name":"r"}]}`
	first := r.register("s", body(record("R"), contract))
	again := r.register("s", body(record("R")))
	require.Equal(t, first.ID, again.ID)
	require.NotEmpty(t, again.Schema, "a serializer takes the rules that it has inherited only with the schema")
	r.register("s", body(record("R", optional("a"))))
	r.register("s", body(record("R", optional("b")), `"metadata":{}`))
	require.Contains(t, r.ok("GET /subjects/s/versions/2"), contract)
	require.Equal(t, 2, r.version("GET /subjects/s/metadata?key=owner&value=ada").Version)
}

func TestASchemaMakesTheBrokerFetchNothing(t *testing.T) {
	r, _ := start(t)
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetches.Add(1) }))
	t.Cleanup(server.Close)
	referring := `{"$id":"` + server.URL + `/own.json","properties":{"a":{"$ref":"` + server.URL + `/a.json"}}}`
	r.refuses(42201, "POST /subjects/j/versions", body(referring, `"schemaType":"JSON"`))
	importing := `syntax = "proto3"; import "` + server.URL + `/a.proto"; message M { A a = 1; }`
	r.refuses(42201, "POST /subjects/p/versions", body(importing, `"schemaType":"PROTOBUF"`))
	require.Zero(t, fetches.Load())
}

func TestAClusterInFormat1TakesNoSchemas(t *testing.T) {
	r, c := start(t, tarntest.Set("tarn.format.max", "1"))
	require.Contains(t, r.refuses(42205, "POST /subjects/s/versions", body(record("R"))), "needs format 2")
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	require.Error(t, rig.Alter(t, c, "t", validateValues))
}
