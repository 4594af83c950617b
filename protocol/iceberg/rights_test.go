package iceberg_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/protocol/web/access"
)

// underACLs is a catalog in which the topic orders writes to n.t, and the topic mine to n.reused.
// The deleted topic gone wrote to n.left and n.reused. n.own is an engine's, and so is n.claimed, which
// the topic greedy names.
type underACLs struct {
	server
	rights *atomic.Pointer[[]string] // Each as "READ orders". Nil is all.
}

func serveUnderACLs(t *testing.T) underACLs {
	dir, rights := filepath.Join(t.TempDir(), "warehouse"), new(atomic.Pointer[[]string])
	builtin, _ := catalogtest.New(dir)
	image := metadata.NewImage(metadata.Globals{}, nil, []*metadata.Topic{
		{ID: metadata.TopicID{1}, Name: "orders", Table: "n.t"}, {ID: metadata.TopicID{2}, Name: "mine", Table: "n.reused"},
		{ID: metadata.TopicID{3}, Name: "greedy", Table: "n.claimed"},
	})
	handler := iceberg.Handler(iceberg.Config{
		Token: "not needed of users", Catalog: func() (*catalog.Builtin, error) { return builtin, nil }, Image: func() *metadata.Image { return image },
	})
	caller := access.Caller{Authenticated: true, Authorizer: func(_ acl.Client, operation acl.Operation, on acl.Resource) bool {
		return rights.Load() == nil || slices.Contains(*rights.Load(), operation.String()+" "+on.Name)
	}}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, caller.Making(r)) }))
	t.Cleanup(listening.Close)
	s := underACLs{server{t, listening.URL + iceberg.Root, dir}, rights}
	s.expect(200, "POST /namespaces", `{"namespace":["n"]}`)
	s.create("own")
	s.create("claimed")
	for _, name := range []string{"t", "t_dlt", "reused_dlt", "left_dlt"} {
		s.expect(200, "POST /namespaces/n/tables", `{"name":"`+name+`","properties":{"tarn.format":"any"},`+schema+`}`)
	}
	for _, name := range []string{"left", "reused"} {
		s.expect(200, "POST /namespaces/n/tables", `{"name":"`+name+`","properties":{"tarn.cursor.x":"{\"topic\":\"gone\"}"},`+schema+`}`)
	}
	return s
}

// needs checks that a request is refused without any one of the rights, and served with them all.
func (s underACLs) needs(status int, line, body string, rights ...string) string {
	s.t.Helper()
	for i := range rights {
		s.rights.Store(new(slices.Delete(slices.Clone(rights), i, i+1)))
		require.Contains(s.t, s.expect(403, line, body), "ForbiddenException")
	}
	s.rights.Store(&rights)
	return s.expect(status, line, body)
}

const tables = " /namespaces/n/tables"

func TestLoadingATableNeedsReadOnEveryTopicThatWroteToIt(t *testing.T) {
	s := serveUnderACLs(t)
	for table, rights := range map[string][]string{
		"t": {"READ orders"}, "t_dlt": {"READ orders"}, "own": {"READ n.own"}, "left": {"READ gone"}, "left_dlt": {"READ gone"},
		"reused": {"READ gone", "READ mine"}, "reused_dlt": {"READ gone", "READ mine"}, "claimed": {"READ n.claimed", "READ greedy"},
	} {
		s.needs(200, "GET"+tables+"/"+table, "", rights...)
	}
	s.needs(404, "GET"+tables+"/absent", "")
	s.expect(403, "HEAD"+tables+"/t", "")
}

func TestAListingShowsOnlyWhatMayBeDescribed(t *testing.T) {
	s := serveUnderACLs(t)
	require.JSONEq(t, `{"identifiers":[]}`, s.needs(200, "GET"+tables, ""))
	s.rights.Store(&[]string{"DESCRIBE orders", "DESCRIBE n.own", "DESCRIBE n.reused"})
	require.JSONEq(t, `{"identifiers":[{"namespace":["n"],"name":"own"},{"namespace":["n"],"name":"t"},{"namespace":["n"],"name":"t_dlt"}]}`,
		s.expect(200, "GET"+tables, ""))
}

func TestEachChangeNeedsWhatTheManualSays(t *testing.T) {
	s := serveUnderACLs(t)
	const set = `"requirements":[],"updates":[{"action":"set-properties","updates":{"k":"v"}}]`
	const createAny, alterAll = "CREATE kafka-cluster", "ALTER kafka-cluster"
	s.needs(200, "POST"+tables+"/t", "{"+set+"}", "READ orders", "ALTER orders")
	s.needs(200, "POST"+tables+"/t", `{"requirements":[],"updates":[]}`, "READ orders", "ALTER orders")
	s.needs(204, "POST /transactions/commit", `{"table-changes":[{"identifier":{"namespace":["n"],"name":"t"},`+set+`},
		{"identifier":{"namespace":["n"],"name":"own"},`+set+`}]}`, "READ orders", "ALTER orders", "READ n.own", "ALTER n.own")
	s.needs(200, "POST"+tables, `{"name":"a",`+schema+`}`, "CREATE n.a")
	s.needs(200, "POST"+tables, `{"name":"b",`+schema+`}`, createAny)
	s.needs(200, "POST"+tables, `{"name":"c","location":"file://`+s.dir+`/c",`+schema+`}`, "CREATE n.c", alterAll)
	s.needs(200, "POST"+tables+"/a", `{"updates":[{"action":"set-location","location":"file://`+s.dir+`/a"}]}`, "READ n.a", "ALTER n.a", alterAll)

	s.needs(204, "POST /tables/rename", `{"source":{"namespace":["n"],"name":"left"},"destination":{"namespace":["n"],"name":"d"}}`,
		"READ gone", "DELETE gone", "CREATE n.d")
	var renamed struct {
		File string `json:"metadata-location"`
	}
	require.NoError(t, json.Unmarshal([]byte(s.needs(200, "GET"+tables+"/d", "", "READ gone")), &renamed))
	s.needs(204, "DELETE"+tables+"/d", "", "DELETE gone")
	s.needs(200, "POST /namespaces/n/register", `{"name":"e","metadata-location":"`+renamed.File+`"}`, alterAll)
	s.needs(204, "DELETE"+tables+"/t?purgeRequested=true", "", "DELETE orders")
	s.needs(200, "POST"+tables, `{"name":"t",`+schema+`}`, "CREATE orders")

	s.needs(200, "POST /namespaces", `{"namespace":["m"]}`, createAny)
	s.needs(200, "POST /namespaces/m/properties", `{"updates":{"k":"v"}}`, alterAll)
	s.needs(204, "DELETE /namespaces/m", "", alterAll)
}

func TestAStagedTableIsCommittedWhereTheCatalogPutItAndNowhereElse(t *testing.T) {
	s := serveUnderACLs(t)
	var staged struct{ Metadata struct{ Location string } }
	require.NoError(t, json.Unmarshal([]byte(s.needs(200, "POST"+tables, `{"name":"a","stage-create":true,`+schema+`}`, "CREATE n.a")), &staged))
	commit := `{"requirements":[{"type":"assert-create"}],"updates":[
		{"action":"add-schema",` + schema + `},{"action":"set-current-schema","schema-id":-1},
		{"action":"add-spec","spec":{"spec-id":0,"fields":[]}},{"action":"set-default-spec","spec-id":-1},
		{"action":"add-sort-order","sort-order":{"order-id":0,"fields":[]}},{"action":"set-default-sort-order","sort-order-id":-1},
		{"action":"set-location","location":"HERE"}]}`
	s.expect(403, "POST"+tables+"/a", strings.Replace(commit, "HERE", "file://"+s.dir+"/m", 1))
	s.needs(200, "POST"+tables+"/a", strings.Replace(commit, "HERE", staged.Metadata.Location, 1), "CREATE n.a")
}
