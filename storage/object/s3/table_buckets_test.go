package s3_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

func TestEachTableIsKeptInItsOwnBucket(t *testing.T) {
	var stored sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, found := stored.Load(r.URL.Path)
		switch {
		case r.Method == http.MethodPut:
			body, _ := io.ReadAll(r.Body)
			stored.Store(r.URL.Path, string(body))
		case r.Method != http.MethodGet || r.URL.RawQuery != "":
			w.WriteHeader(http.StatusMethodNotAllowed)
		case found:
			http.ServeContent(w, r, "", time.Now(), strings.NewReader(text.(string)))
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, "<Error><Code>NoSuchKey</Code></Error>")
		}
	}))
	defer server.Close()
	buckets, err := s3.NewTableBuckets(s3.Config{Endpoint: server.URL, Region: "r"})
	require.NoError(t, err)

	require.NoError(t, buckets.Put(t.Context(), "a--table-s3/data/f", []byte("12345")))
	size, err := buckets.Size(t.Context(), "a--table-s3/data/f")
	require.NoError(t, err)
	require.EqualValues(t, 5, size)
	read := make([]byte, 2)
	require.NoError(t, buckets.Get(t.Context(), "a--table-s3/data/f", 3, read))
	require.Equal(t, "45", string(read))

	_, err = buckets.Size(t.Context(), "b--table-s3/data/f")
	require.ErrorIs(t, err, object.ErrNotFound)
	require.ErrorContains(t, buckets.Put(t.Context(), "wal/f", []byte("1")), "not a bucket of S3 Tables")
}
