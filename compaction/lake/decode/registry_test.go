package decode_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
)

// mockRegistry answers the requests that Tarn makes.
type mockRegistry struct {
	*schemas.Registry
	url      string
	replies  sync.Map // By path.
	lastID   atomic.Uint32
	requests atomic.Int64
	fault    atomic.Pointer[http.HandlerFunc]
}

func startRegistry(t testing.TB) *mockRegistry {
	m := &mockRegistry{}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = server.URL
	m.Registry = schemas.NewRegistry(schemas.Config{URL: server.URL + "/", User: "tarn", Password: "secret"})
	return m
}

func (m *mockRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	reply, found := m.replies.Load(r.URL.Path + "?subject=" + r.URL.Query().Get("subject"))
	if !found {
		reply, found = m.replies.Load(r.URL.Path)
	}
	user, password, _ := r.BasicAuth()
	switch fault := m.fault.Load(); {
	case fault != nil:
		(*fault)(w, r)
	case user != "tarn" || password != "secret":
		http.Error(w, `{"error_code":40101}`, http.StatusUnauthorized)
	case found:
		_ = json.NewEncoder(w).Encode(reply)
	case strings.HasPrefix(r.URL.Path, "/subjects/"):
		http.Error(w, `{"error_code":40401}`, http.StatusNotFound)
	default:
		http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
	}
}

func (m *mockRegistry) serve(path, schemaType, schema string, references []string) {
	var refs []any
	for _, name := range references {
		refs = append(refs, map[string]any{"name": name, "subject": name, "version": 1})
	}
	m.replies.Store(path, map[string]any{"schemaType": schemaType, "schema": schema, "references": refs})
}

// share registers a schema for others to refer to.
func (m *mockRegistry) share(name, schemaType, schema string, references ...string) {
	m.serve("/subjects/"+name+"/versions/1", schemaType, schema, references)
}

// register returns the frame that the schema's records start with.
func (m *mockRegistry) register(schemaType, schema string, references ...string) string {
	id := m.lastID.Add(1)
	m.serve(fmt.Sprintf("/schemas/ids/%d", id), schemaType, schema, references)
	return decodetest.Frame(id)
}

func TestBadFramesAreDeadLetters(t *testing.T) {
	t.Parallel()
	decodetest.Play(t, "registry", startRegistry(t).Registry, "", decodetest.Dies("", "zero byte"),
		decodetest.Dies("\x00\x00\x00", "zero byte"), decodetest.Dies(guidFrame[:16], "zero byte"), decodetest.Dies(`{"plain":"JSON"}`, "zero byte"))
}

// Registries' ids are 32-bit signed integers. They answer a larger one as they would a wrong URL.
func TestAnIdThatNoRegistryCanHaveIsADeadLetter(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	m.fault.Store(new(http.HandlerFunc(http.NotFound)))
	decodetest.Play(t, "registry", m.Registry, "", decodetest.Dies(decodetest.Frame(1<<31), "schema 2147483648 cannot be used"), decodetest.Dies("\x00\xff\xff\xff\xff", "cannot be used"))
}

func TestAnUnknownIdIsAskedForAgainButNotForEveryRecord(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	rows := decodetest.NewRows(t, "registry", nil, m.Registry)
	require.NoError(t, rows.Add(t.Context(), []byte(m.register("AVRO", `"int"`)+"\x02")))
	start := time.Now()
	for range 1000 {
		require.IsType(t, &decode.Undecodable{}, rows.Add(t.Context(), []byte(decodetest.Frame(2)+"\x02")))
	}
	require.LessOrEqual(t, m.requests.Load(), 2+int64(time.Since(start).Seconds()))
	value := []byte(m.register("AVRO", `"int"`) + "\x02")
	require.Eventually(t, func() bool { return rows.Add(t.Context(), value) == nil }, time.Minute, 50*time.Millisecond)
}

func TestAnOutageIsNeverADeadLetter(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	for name, fault := range map[string]http.HandlerFunc{
		"500":          answer(500, `{"error_code":50001}`),
		"401":          answer(401, `{"error_code":40101}`),
		"403":          answer(403, `{"error_code":40301}`),
		"429":          answer(429, ``),
		"a wrong path": answer(404, `{"error_code":404,"message":"HTTP 404 Not Found"}`),
		"a proxy":      answer(404, `<html>no route</html>`),
		"a login page": answer(200, `<html>sign in</html>`),
		"no schema":    answer(200, `{}`),
		"a cut":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"references only": func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/subjects/") {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			_, _ = w.Write([]byte(`{"schema":"\"int\"","references":[{"name":"r","subject":"r","version":1}]}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			value := []byte(m.register("AVRO", `"int"`) + "\x02")
			rows := decodetest.NewRows(t, "registry", nil, m.Registry)
			m.fault.Store(&fault)
			decodetest.RequireOutage(t, rows.Add(t.Context(), value))
			require.Zero(t, rows.Len())

			m.fault.Store(nil)
			require.NoError(t, rows.Add(t.Context(), value))
			m.fault.Store(&fault)
			require.NoError(t, decodetest.NewRows(t, "registry", nil, m.Registry).Add(t.Context(), value), "the schema is cached")
		})
	}
}

func TestASilentRegistryTimesOut(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	var hang http.HandlerFunc = func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	m.fault.Store(&hang)
	registry := schemas.NewRegistry(schemas.Config{URL: m.url, Timeout: 20 * time.Millisecond})
	decodetest.RequireOutage(t, decodetest.NewRows(t, "registry", nil, registry).Add(t.Context(), []byte(decodetest.Frame(1))))
}

func TestTablesShareARegistry(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	values := sampleRecords(t, m)
	var group sync.WaitGroup
	for range 4 {
		rows := decodetest.NewRows(t, "registry", nil, m.Registry)
		group.Go(func() {
			for _, value := range values {
				if err := rows.Add(t.Context(), []byte(value)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

// sampleRecords returns a record of each sort of schema.
func sampleRecords(t testing.TB, m *mockRegistry) []string {
	return []string{
		m.register("AVRO", avroEverything) + avroEverythingRecord(t),
		m.register("PROTOBUF", protoEverything) + "\x00" + protoRecord(t, protoEverything, "Everything", protoEverythingRecord),
		m.register("JSON", jsonEverything) + jsonEverythingRecord,
	}
}

func FuzzFramedRecords(f *testing.F) {
	m := startRegistry(f)
	samples := sampleRecords(f, m)
	for i, sample := range samples {
		f.Add(uint8(i), []byte(sample[5:]))
		f.Add(uint8(i), []byte(sample[5:len(sample)/2]))
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		sample := samples[int(which)%len(samples)]
		rows, want := decodetest.NewRows(t, "registry", nil, m.Registry), 2
		if err := rows.Add(t.Context(), append([]byte(sample[:5]), body...)); err != nil {
			require.IsType(t, &decode.Undecodable{}, err)
			want--
		}
		require.NoError(t, rows.Add(t.Context(), []byte(sample)))
		require.Len(t, decodetest.Finish(t, rows).Rows, want)
	})
}

func FuzzSchemas(f *testing.F) {
	m := startRegistry(f)
	for i, sample := range sampleRecords(f, m) {
		f.Add(uint8(i), []string{avroEverything, protoEverything, jsonEverything}[i], []byte(sample[5:]))
	}
	f.Fuzz(func(t *testing.T, which uint8, schema string, body []byte) {
		m.serve("/schemas/ids/0", []string{"AVRO", "PROTOBUF", "JSON"}[which%3], schema+" ", nil)
		rows := decodetest.NewRows(t, "registry", nil, schemas.NewRegistry(schemas.Config{URL: m.url, User: "tarn", Password: "secret", SkipIDs: []string{"0"}}))
		if err := rows.Add(t.Context(), append([]byte(decodetest.Frame(0)), body...)); err != nil {
			require.IsType(t, &decode.Undecodable{}, err)
		}
		decodetest.Finish(t, rows)
	})
}

func BenchmarkRegistry(b *testing.B) {
	m := startRegistry(b)
	for i, sample := range sampleRecords(b, m) {
		b.Run([]string{"avro", "protobuf", "json-schema"}[i], func(b *testing.B) {
			benchmark(b, decodetest.NewRows(b, "registry", nil, m.Registry), []string{sample})
		})
	}
}

// Such a record is a few kilobytes once compressed, and would take gigabytes to parse.
func TestARecordOfMillionsOfValuesIsADeadLetter(t *testing.T) {
	t.Parallel()
	const values, reason = 1<<21 + 1, "over two million values"
	m := startRegistry(t)
	repeated := m.register("PROTOBUF", `syntax = "proto3"; message M { repeated M m = 1; repeated int32 n = 2; string s = 3; }`) + "\x00"
	field := func(tag, body string) string {
		return string(binary.AppendUvarint([]byte(tag), uint64(len(body)))) + body
	}
	free := m.register("PROTOBUF", `syntax = "proto3"; import "google/protobuf/struct.proto"; message M { google.protobuf.ListValue l = 1; }`) + "\x00"
	text := strings.Repeat("a", values)
	decodetest.Play(t, "json", nil, "", decodetest.Dies(`{"l":[`+strings.Repeat("1,", values)+`1]}`, reason))
	decodetest.Play(t, "registry", m.Registry, "",
		decodetest.Dies(m.register("AVRO", `{"type":"array","items":"int"}`)+string(binary.AppendVarint(nil, values))+strings.Repeat("\x00", values+1), reason),
		decodetest.Dies(repeated+field("\x0a", strings.Repeat("\x0a\x00", values)), reason),
		decodetest.Dies(repeated+field("\x12", text), reason),
		decodetest.Dies(free+field("\x0a", strings.Repeat("\x0a\x00", values)), reason),
	)
	require.NoError(t, decodetest.NewRows(t, "registry", nil, m.Registry).Add(t.Context(), []byte(repeated+field("\x1a", text))))
}
