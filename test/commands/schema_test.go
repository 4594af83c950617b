package commands

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func avroRecord(name, fields string) string {
	return `{"type":"record","name":"` + name + `","fields":[` + fields + `]}`
}

func TestSchemasAreRegisteredListedShownAndDeleted(t *testing.T) {
	sh, c := newShell(t)
	first, second := avroRecord("R", ""), avroRecord("R", `{"name":"a","type":"int","default":0}`)
	require.Equal(t, "The schema is version 1 of a/b, and has id 1.\n", sh.run("schema register a/b --type avro "+sh.file("\ufeff"+first+"\r\n")))
	require.Contains(t, sh.pipe(second, "schema register a/b - --type avro --dry-run"), "Nothing was registered")
	require.JSONEq(t, `{"subject":"a/b","version":2,"id":2}`, sh.pipe(second, "schema register a/b - --type avro --json"))
	sh.fails(`"string"`, "schema register a/b - --type avro", "incompatible")
	sh.fails(`"string"`, "schema register a/b - --type avro --dry-run", "not compatible")
	sh.fails(first, "schema register a/b -", "--type")
	sh.fails(first, "schema register a/b - --type avro --reference R=a", "name=subject:version")

	require.JSONEq(t, second, sh.run("schema get a/b"))
	require.JSONEq(t, first, sh.run("schema get --id 1"))
	sh.fails("", "schema get absent", "not found. (error 40401)")
	sh.fails("", "schema delete a/b --version=", "must be a number")
	require.Equal(t, "Soft-deleted 1 version of a/b.\n", sh.run("schema delete a/b --version 2"))
	require.Regexp(t, `a/b +1 +1 +AVRO +live\n$`, sh.run("schema list"))
	require.Regexp(t, `a/b +2 +2 +AVRO +deleted\n$`, sh.run("schema list a/b --deleted"))

	brokerless := shell{t: t}
	brokerless.run("schema delete a/b --registry-url " + c.URL(1) + "/registry")
	brokerless.fails("", "schema list --registry-url "+c.URL(1), "404")
	require.Equal(t, "Permanently deleted 2 versions of a/b.\n", sh.run("schema delete a/b --permanent"))
	require.JSONEq(t, `[]`, sh.run("schema list --deleted --json"))
}

func TestTheBuiltInRegistryGetsTheCommandsLoginAndANamedOneDoesNot(t *testing.T) {
	sh, c := newShell(t, rig.ACLOptions()...)
	const login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n" +
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="root" password="root";` + "\n"
	sh.pipe(`"string"`, "schema register s - --type avro --command-config "+sh.file(login))

	named := "schema get s --registry-url " + c.URL(1) + "/registry --command-config "
	sh.fails("", named+sh.file(login), "40101")
	sh.run(named + sh.file(login+"basic.auth.credentials.source=SASL_INHERIT"))
	sh.fails("", named+sh.file("basic.auth.user.info=bob:bob"), "User:bob needs DESCRIBE")
}

func TestACommandDoesNotTakeAnotherClustersRegistryForTheBrokers(t *testing.T) {
	other := tarntest.Start(t)
	sh, _ := newShell(t, tarntest.Set("tarn.schema.registry.advertised.url", other.URL(1)+"/registry"))
	sh.fails("", "schema list", "another cluster")
}

func TestAnImportKeepsEverythingAndCanBeRunAgain(t *testing.T) {
	sh, c := newShell(t)
	source := tarntest.Start(t)
	old, from := shell{t, source.Addr()}, source.URL(1)+"/registry"
	register := func(on shell, subject, text, flags string) {
		on.pipe(text, fmt.Sprintf("schema register %s - --type avro %s", subject, flags))
	}
	register(old, "gone", `"int"`, "")
	register(old, "z/place", avroRecord("Place", ""), "")
	register(old, "orders", avroRecord("Order", ""), "")
	register(old, "orders", avroRecord("Order", `{"name":"p","type":["null","Place"],"default":null}`), "--reference Place=z/place:1")
	old.run("schema delete gone")
	old.run("schema delete orders --version 1")
	for path, level := range map[string]string{"/config": "FULL", "/config/orders": "NONE"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, from+path, strings.NewReader(`{"compatibility":"`+level+`"}`))
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}
	requireSame := func() {
		t.Helper()
		for _, path := range []string{"/schemas?deleted=true", "/config", "/config/orders", "/mode/orders", "/mode/gone"} {
			_, want := rig.HTTPGet(t, from+path)
			_, got := rig.HTTPGet(t, c.URL(1)+"/registry"+path)
			require.JSONEq(t, want, got, path)
		}
	}

	require.Equal(t, "Imported 4 versions of 3 subjects, and found 0 there already.\n", sh.run("schema import --from "+from))
	requireSame()
	register(old, "orders", `"long"`, "")
	require.JSONEq(t, `{"subjects":3,"imported":1,"present":4,"problems":[]}`, sh.run("schema import --json --from "+from))
	requireSame()

	// Both registries now give out the id 6, and the version 2 of z/place.
	register(sh, "z/place", avroRecord("Place", `{"name":"ours","type":"int","default":0}`), "")
	register(old, "z/place", avroRecord("Place", `{"name":"theirs","type":"int","default":0}`), "")
	register(old, "trips", avroRecord("Trip", `{"name":"p","type":"Place"}`), "--reference Place=z/place:2")
	var out strings.Builder
	require.ErrorContains(t, sh.exec(t.Context(), "schema import --from "+from, nil, &out), "2 problems")
	require.Contains(t, out.String(), `version 2 of "z/place": that version is already another schema here`)
	require.Contains(t, out.String(), `version 1 of "trips": it refers to version 2 of "z/place", which was not imported`)
}

func TestAnIDThatAnImportCouldNotCopyIsNotGivenOutAgain(t *testing.T) {
	sh, c := newShell(t)
	source := tarntest.Start(t)
	old := shell{t, source.Addr()}
	old.pipe(`"int"`, "schema register kept - --type avro")
	old.pipe(`"long"`, "schema register gone - --type avro")
	old.run("schema delete gone")
	old.run("schema delete gone --permanent")
	sh.run("schema import --from " + source.URL(1) + "/registry")
	sh.pipe(`"string"`, "schema register new - --type avro")
	_, registered := rig.HTTPGet(t, c.URL(1)+"/registry/subjects/new/versions/1")
	require.Contains(t, registered, `"id":3,`)
}
