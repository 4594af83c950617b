package lab

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

func TestEveryDialectsRequestsAreToldApart(t *testing.T) {
	const key = "id/wal/1"
	for _, test := range []struct {
		spoken         dialect
		method, target string
		want           Request
	}{
		{gcsDialect, "POST", "/upload/storage/v1/b/tarn/o?name=id%2Fwal%2F1", PutWAL},
		{gcsDialect, "GET", "/storage/v1/b/tarn/o/id%2Fwal%2F1?alt=media", GetObject},
		{gcsDialect, "GET", "/storage/v1/b/tarn/o?prefix=id%2Fwal%2F", ListObjects},
		{azureDialect, "PUT", "/acme/tarn/id%2Fwal%2F1", PutWAL},
		{azureDialect, "DELETE", "/acme/tarn/id%2Fwal%2F1", DeleteObject},
		{azureDialect, "GET", "/acme/tarn?comp=list&prefix=id%2Fwal%2F", ListObjects},
	} {
		got, gotKey := test.spoken.classify(httptest.NewRequest(test.method, test.target, nil))
		require.Equal(t, test.want, got, test.target)
		require.Equal(t, test.want != ListObjects, gotKey == key, test.target)
	}
}

func TestATrapHoldsAPutBeforeOrAfterItLands(t *testing.T) {
	for _, landed := range []bool{false, true} {
		s, endpoint := startDirStore(t)
		catch := make(chan *Caught)
		go func() { catch <- s.Catch(t.Context(), Trap{Nodes: []*Node{{ID: 1}}, Request: PutWAL, Landed: landed}) }()
		failure := make(chan error)
		go func() { // Those that come before the trap is armed succeed.
			for i := 0; t.Context().Err() == nil; i++ {
				request, _ := http.NewRequest(http.MethodPut, fmt.Sprint(endpoint, "/tarn/c/wal/", i), strings.NewReader("data"))
				response, err := http.DefaultClient.Do(request)
				if err != nil {
					failure <- err
					return
				}
				response.Body.Close()
			}
		}()
		caught := <-catch
		stored, err := s.Keys(t.Context(), caught.Key)
		require.NoError(t, err)
		require.Equal(t, landed, len(stored) == 1)
		caught.Drop()
		require.Error(t, <-failure)
	}
}

func TestAnUploadIsToldFromACompactedObjectByItsNotes(t *testing.T) {
	for want, notes := range map[Request][]byte{PutCompacted: nil, PutUpload: []byte("for a recovery")} {
		b, err := batch.Build([]batch.Record{{Value: []byte("value")}}, batch.Options{})
		require.NoError(t, err)
		writer, err := packed.NewWriter(nil)
		require.NoError(t, err)
		_, err = writer.Add(packed.Group{Topic: "t", Rows: []packed.Row{{Batch: b}}, EpochAt: func(batch.Offset) batch.LeaderEpoch { return 0 }})
		require.NoError(t, err)
		writer.SetNotes(notes)
		object, err := writer.Finish()
		require.NoError(t, err)

		request := httptest.NewRequest(http.MethodPut, "/tarn/c/compacted/1.parquet", bytes.NewReader(object))
		got, _ := s3Dialect.classify(request)
		require.Equal(t, want, got)
		body, err := io.ReadAll(request.Body)
		require.NoError(t, err)
		require.Equal(t, object, body)
	}
}
