package iceberg_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	icecatalog "github.com/apache/iceberg-go/catalog"
	conformance "github.com/apache/iceberg-go/catalog/catalogtest"
	"github.com/apache/iceberg-go/catalog/rest"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/protocol/iceberg"
)

const schema = `"schema":{"type":"struct","schema-id":0,"fields":[{"id":0,"name":"a","type":"long","required":false}]}`

type server struct {
	t        *testing.T
	url, dir string
}

func serve(t *testing.T, token string) server {
	dir := filepath.Join(t.TempDir(), "warehouse")
	builtin, _ := catalogtest.New(dir)
	handler := iceberg.Handler(iceberg.Config{Token: token, Catalog: func() (*catalog.Builtin, error) { return builtin, nil }})
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return server{t, s.URL + iceberg.Root, dir}
}

// expect makes a request, given as method and path, and returns the answer.
func (s server) expect(status int, line, body string) string {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+"/v1"+path, strings.NewReader(body))
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, status, response.StatusCode, "%s: %s", line, answer)
	return string(answer)
}

// create makes a table in the namespace n, and returns its metadata file.
func (s server) create(name string) string {
	var created struct {
		File string `json:"metadata-location"`
	}
	require.NoError(s.t, json.Unmarshal([]byte(s.expect(200, "POST /namespaces/n/tables", `{"name":"`+name+`",`+schema+`}`)), &created))
	return created.File
}

func withNamespace(t *testing.T) server {
	s := serve(t, "")
	s.expect(200, "POST /namespaces", `{"namespace":["n"]}`)
	return s
}

func TestIcebergGosConformanceSuite(t *testing.T) {
	conformance.RunCatalogTests(t, conformance.Config{SupportsNamespaceProperties: true, NewCatalog: func(t *testing.T) icecatalog.Catalog {
		client, err := rest.NewCatalog(t.Context(), "tarn", serve(t, "").url)
		require.NoError(t, err)
		return client
	}})
}

func TestAStagedTableAppearsOnlyWhenItIsCommitted(t *testing.T) {
	s := withNamespace(t)
	require.NotContains(t, s.expect(200, "POST /namespaces/n/tables", `{"name":"t","stage-create":true,`+schema+`}`), "metadata-location")
	s.expect(404, "HEAD /namespaces/n/tables/t", "")
	client, err := rest.NewCatalog(t.Context(), "tarn", s.url)
	require.NoError(t, err)
	created, err := client.CreateTable(t.Context(), []string{"n", "t"}, conformance.Schema,
		icecatalog.WithStagedUpdates(ice.NewSetPropertiesUpdate(map[string]string{"k": "v"})))
	require.NoError(t, err)
	require.Equal(t, "v", created.Properties()["k"])
	s.expect(204, "HEAD /namespaces/n/tables/t", "")
	s.expect(409, "POST /namespaces/n/tables/t", `{"requirements":[{"type":"assert-create"}],"updates":[]}`)
}

func TestATransactionChangesAllItsTablesOrNone(t *testing.T) {
	s := withNamespace(t)
	s.create("a")
	s.create("b")
	change := func(table string, schemaID int) string {
		return fmt.Sprintf(`{"identifier":{"namespace":["n"],"name":%q},"requirements":[{"type":"assert-current-schema-id","current-schema-id":%d}],
			"updates":[{"action":"set-properties","updates":{"mark":"x"}}]}`, table, schemaID)
	}
	require.Contains(t, s.expect(409, "POST /transactions/commit", `{"table-changes":[`+change("a", 0)+","+change("b", 7)+`]}`), "CommitFailedException")
	s.expect(400, "POST /transactions/commit", `{"table-changes":[`+change("a", 0)+","+change("a", 0)+`]}`)
	require.NotContains(t, s.expect(200, "GET /namespaces/n/tables/a", ""), "mark")
	s.expect(204, "POST /transactions/commit", `{"table-changes":[`+change("a", 0)+","+change("b", 0)+`]}`)
	require.Contains(t, s.expect(200, "GET /namespaces/n/tables/b", ""), "mark")
}

func TestTablesAreRenamedDroppedAndRegisteredAgain(t *testing.T) {
	s := withNamespace(t)
	file := s.create("a")
	s.expect(200, "POST /namespaces", `{"namespace":["n","inner"]}`)
	require.JSONEq(t, `{"namespaces":[["n","inner"]]}`, s.expect(200, "GET /namespaces?parent=n", ""))
	s.expect(404, "POST /tables/rename", `{"source":{"namespace":["n"],"name":"a"},"destination":{"namespace":["x"],"name":"b"}}`)
	s.expect(204, "POST /tables/rename", `{"source":{"namespace":["n"],"name":"a"},"destination":{"namespace":["n","inner"],"name":"b"}}`)
	require.JSONEq(t, `{"identifiers":[]}`, s.expect(200, "GET /namespaces/n/tables", ""))
	s.expect(409, "DELETE /namespaces/n", "")
	register := `{"name":"c","metadata-location":"` + file + `"}`
	require.Contains(t, s.expect(400, "POST /namespaces/n/register", register), "overlaps")
	s.expect(204, "DELETE /namespaces/n%1Finner/tables/b", "")
	s.expect(200, "POST /namespaces/n/register", register)
	s.expect(204, "DELETE /namespaces/n/tables/c?purgeRequested=true", "")
	require.NoFileExists(t, strings.TrimPrefix(file, "file://"))
}

func TestNothingOutsideTheWarehouseIsReadOrWritten(t *testing.T) {
	s := withNamespace(t)
	text, err := os.ReadFile(strings.TrimPrefix(s.create("t"), "file://"))
	require.NoError(t, err)
	parent := filepath.Dir(s.dir)
	require.NoError(t, os.WriteFile(parent+"/x.metadata.json", text, 0o644))
	for _, location := range []string{"file://" + parent, parent + "/else", "file://" + s.dir, "file://" + s.dir + "2/t", "file://" + s.dir + "/..", "file://" + s.dir + "/n/../.."} {
		for line, body := range map[string]string{
			"POST /namespaces/n/tables":   `{"name":"u","location":"` + location + `",` + schema + `}`,
			"POST /namespaces/n/tables/t": `{"requirements":[],"updates":[{"action":"set-location","location":"` + location + `"}]}`,
			"POST /namespaces/n/register": `{"name":"u","metadata-location":"` + location + `/../x.metadata.json"}`,
		} {
			require.Contains(t, s.expect(400, line, body), "outside the warehouse")
		}
	}
	s.expect(400, "POST /namespaces/n/register", `{"name":"u","metadata-location":"file://`+parent+`/x.metadata.json"}`)
	s.expect(200, "POST /namespaces/n/tables/t", `{"requirements":[],"updates":[{"action":"set-properties","updates":{"write.metadata.path":"file://`+parent+`/m"}}]}`)
	require.Contains(t, s.create("../../up"), s.dir+"/n/______up-")
	entries, err := os.ReadDir(parent)
	require.NoError(t, err)
	require.Len(t, entries, 2)
}

func TestBadRequestsAndDamagedMetadataAreNamed(t *testing.T) {
	s := withNamespace(t)
	file := s.create("t")
	for _, body := range []string{`{`, `{"name":"u"}`, `{"name":"",` + schema + `}`, `{"name":"a\u001fb",` + schema + `}`} {
		s.expect(400, "POST /namespaces/n/tables", body)
	}
	s.expect(400, "POST /namespaces", `{}`)
	s.expect(400, "POST /namespaces/n/tables/t", `{"requirements":[],"updates":[{"action":"levitate"}]}`)
	s.expect(422, "POST /namespaces/n/properties", `{"removals":["k"],"updates":{"k":"v"}}`)
	s.expect(404, "GET /namespaces/n/tables/t/credentials", "")

	path := strings.TrimPrefix(file, "file://")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), `"a"`, `"b"`, 1)), 0o644))
	require.Contains(t, s.expect(500, "GET /namespaces/n/tables/t", ""), file+" is damaged")
}

func TestATokenGuardsChangesAndTheOutsideClientCanFetchOne(t *testing.T) {
	s := serve(t, "sesame")
	s.expect(200, "GET /namespaces", "")
	s.expect(401, "POST /namespaces", `{"namespace":["n"]}`)

	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("client_id")+r.FormValue("client_secret")+r.FormValue("scope") != "mese:cretall" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"access_token":"sesame","token_type":"bearer","expires_in":3600}`)
	}))
	defer tokens.Close()
	for i, test := range []struct {
		config catalog.OutsideConfig
		works  bool
	}{
		{catalog.OutsideConfig{Token: "sesame"}, true},
		{catalog.OutsideConfig{Token: "wrong"}, false},
		{catalog.OutsideConfig{ClientID: "me", ClientSecret: "se:cret", Scope: "all", TokenURI: tokens.URL}, true},
		{catalog.OutsideConfig{ClientID: "me", ClientSecret: "wrong", Scope: "all", TokenURI: tokens.URL}, false},
	} {
		test.config.URI, test.config.Timeout = s.url, time.Minute
		outside := catalog.NewOutside(test.config)
		err := outside.CreateNamespace(t.Context(), catalog.Name{fmt.Sprint("n", i)}, nil)
		outside.Close()
		require.Equal(t, test.works, err == nil, "%d: %v", i, err)
		require.NotContains(t, fmt.Sprint(err), "wrong", "a secret is never in an error")
	}
}
