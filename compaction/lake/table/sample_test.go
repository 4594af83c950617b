package table

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

const knownValue, strayValue = "\x00\x00\x00\x00\x01\x02", "\x00\x00\x00\x00\x09\x02"

// useRegistry gives the rig a registry that has only schema 1, and that only for a subject.
func (r *rig) useRegistry(subject string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.RequestURI() != "/schemas/ids/1?subject="+subject {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
			return
		}
		_, _ = w.Write([]byte(`{"schema":"\"int\""}`))
	}))
	r.t.Cleanup(server.Close)
	r.Registry = schemas.NewRegistry(schemas.Config{URL: server.URL})
}

func TestAWrongRegistryMakesTheTableWait(t *testing.T) {
	r := newRig(t, "registry")
	r.useRegistry("other-value")
	r.produce(0, knownValue, knownValue)
	r.add(1, batch.Record{Timestamp: noon.UnixMilli(), Value: []byte("\x02"), Headers: []batch.Header{
		{Key: []byte("__value_schema_id"), Value: []byte(knownValue[:5])},
	}})
	outcome, err := r.Append(t.Context(), r.now())
	require.ErrorContains(t, err, "Check tarn.schema.registry.url")
	require.Zero(t, outcome.DeadLetters)

	r.useRegistry("t-value")
	require.EqualValues(t, 3, r.catchUp().Rows)
	r.requireEachOnce()
}

func TestRecordsWithUnknownIdsDoNotStallTheOthers(t *testing.T) {
	garbage := slices.Repeat([]string{strayValue}, 3*sampleRecords)
	for where, produce := range map[string]func(r *rig){
		"after them":           func(r *rig) { r.produce(0, append(slices.Clone(garbage), knownValue)...) },
		"in another partition": func(r *rig) { r.produce(0, garbage...); r.produce(1, knownValue) },
		"in an earlier commit": func(r *rig) { r.produce(0, knownValue); r.catchUp(); r.produce(0, garbage...) },
	} {
		t.Run("a sound record "+where, func(t *testing.T) {
			r := newRig(t, "registry")
			r.useRegistry("t-value")
			produce(r)
			outcome := r.catchUp()
			require.EqualValues(t, 1, outcome.Rows)
			require.EqualValues(t, len(garbage), outcome.DeadLetters)
			r.requireEachOnce()
		})
	}
}

func TestARetryLeavesTheLettersWhoseSchemasCannotBeHad(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, strayValue, knownValue, strayValue)
	require.EqualValues(t, 3, r.catchUp().DeadLetters)

	r.useRegistry("other-value")
	outcome := r.retry("registry")
	require.EqualValues(t, 3, outcome.Letters.Count)
	require.Contains(t, outcome.Letters.Reason, "the registry does not have it")

	r.useRegistry("t-value")
	require.EqualValues(t, 1, r.retry("registry").Moved)
	r.requireEachOnce()
}
