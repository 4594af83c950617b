package s3_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

// mockS3 returns a store whose nth request, from 1, is answered by serve, and the count of requests.
func mockS3(t *testing.T, serve func(n int32, w http.ResponseWriter, r *http.Request)) (object.Store, *atomic.Int32) {
	t.Helper()
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", time.Unix(0, 0).UTC().Format(http.TimeFormat))
		serve(requests.Add(1), w, r)
	}))
	t.Cleanup(server.Close)
	store, err := s3.New(s3.Config{
		Bucket: "bucket", Prefix: "/pre/fix/", Endpoint: server.URL, PathStyle: true,
		AccessKey: "access", SecretKey: "secret", SessionToken: "token",
	})
	require.NoError(t, err)
	return store, requests
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func TestAPutIsOneRequestWhateverItsSize(t *testing.T) {
	const size = 20 << 20
	store, requests := mockS3(t, func(_ int32, _ http.ResponseWriter, r *http.Request) {
		received, _ := io.Copy(io.Discard, r.Body)
		assert.EqualValues(t, size, received)
		assert.Equal(t, "PUT /bucket/pre/fix/k", r.Method+" "+r.URL.String())
		assert.Equal(t, "token", r.Header.Get("X-Amz-Security-Token"))
	})
	require.Zero(t, requests.Load())
	require.NoError(t, store.Put(t.Context(), "k", make([]byte, size)))
	require.EqualValues(t, 1, requests.Load())
}

func TestAPutIsSentAgainWholeAfterAPassingFault(t *testing.T) {
	store, requests := mockS3(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "123456789", string(body))
		assert.Equal(t, "4waSgw==", r.Header.Get("X-Amz-Checksum-Crc32c")) // The standard check value, e3069283.
		switch n {
		case 1:
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		case 2:
			panic(http.ErrAbortHandler)
		}
	})
	require.NoError(t, store.Put(t.Context(), "k", []byte("123456789")))
	require.EqualValues(t, 3, requests.Load())
}

func TestAPutOutlastsSlowDown(t *testing.T) {
	store, requests := mockS3(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if n < 5 {
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		}
	})
	require.NoError(t, store.Put(t.Context(), "k", []byte("v")))
	require.EqualValues(t, 5, requests.Load())
}

func TestABucketInAnotherRegionIsSaidToBeThere(t *testing.T) {
	store, _ := mockS3(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
	})
	require.ErrorContains(t, store.Delete(t.Context(), "k"), "the bucket is in the region eu-west-1")
}

func TestAFailedPutSaysWhenItCertainlyHadNoEffect(t *testing.T) {
	denied := func(w http.ResponseWriter) { refuse(w, http.StatusForbidden, "AccessDenied") }
	for name, c := range map[string]struct {
		first    func(http.ResponseWriter)
		unstored bool
	}{
		"denied":                   {denied, true},
		"slowed down, then denied": {func(w http.ResponseWriter) { refuse(w, http.StatusServiceUnavailable, "SlowDown") }, true},
		"unanswered, then denied":  {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, false},
		"a proxy gave up":          {func(w http.ResponseWriter) { w.WriteHeader(http.StatusGatewayTimeout) }, false},
	} {
		store, _ := mockS3(t, func(n int32, w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if n == 1 {
				c.first(w)
			} else {
				denied(w)
			}
		})
		err := store.Put(t.Context(), "k", []byte("v"))
		require.Error(t, err, name)
		require.Equal(t, c.unstored, object.IsUnstored(err), name)
	}
}

func TestOnlyPassingFaultsAreRetriedAndErrorsNameTheCause(t *testing.T) {
	for _, test := range []struct {
		status     int
		code, want string
		requests   int32
	}{
		{http.StatusNotFound, "NoSuchBucket", "no such bucket", 1},
		{http.StatusForbidden, "SignatureDoesNotMatch", "access denied", 1},
		{http.StatusInternalServerError, "InternalError", "HTTP 500", 3},
	} {
		store, requests := mockS3(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { refuse(w, test.status, test.code) })
		err := store.Get(t.Context(), "k", 0, make([]byte, 1))
		require.ErrorContains(t, err, test.want)
		require.ErrorContains(t, err, "get pre/fix/k in bucket bucket")
		require.NotErrorIs(t, err, object.ErrNotFound)
		require.Equal(t, test.requests, requests.Load())
	}
}

// The race detector is the judge: net/http goes on sending a body after an early reply.
func TestAFailedPutLeavesItsDataAlone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	store, _ := mockS3(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		if n > 1 {
			cancel()
		}
		controller := http.NewResponseController(w)
		assert.NoError(t, controller.EnableFullDuplex())
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusForbidden)
		_ = controller.Flush()
		_, _ = io.Copy(io.Discard, r.Body)
	})
	data := make([]byte, 16<<20)
	for range 2 {
		require.Error(t, store.Put(ctx, "k", data))
		copy(data, make([]byte, len(data)))
	}
}

func TestADownloadThatBreaksOffIsTriedAgain(t *testing.T) {
	store, _ := mockS3(t, func(n int32, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "4")
		_, _ = w.Write([]byte("abcd")[:min(2*n, 4)])
	})
	into := make([]byte, 4)
	require.NoError(t, store.Get(t.Context(), "k", 0, into))
	require.Equal(t, "abcd", string(into))
	require.ErrorContains(t, store.Get(t.Context(), "k", 2, into[:2]), "did not send the range")
}

func TestAListingGoesOnWhereItBrokeOff(t *testing.T) {
	store, _ := mockS3(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		const page = "<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>t</NextContinuationToken>" +
			"<Contents><Key>pre/fix/%s</Key></Contents></ListBucketResult>"
		switch n {
		case 1:
			fmt.Fprintf(w, page, true, "a")
		case 2:
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		default:
			assert.Equal(t, "pre/fix/a", r.URL.Query().Get("start-after"))
			fmt.Fprintf(w, page, false, "b")
		}
	})
	var keys []string
	require.NoError(t, store.List(t.Context(), "", func(info object.Info) error { keys = append(keys, info.Key); return nil }))
	require.Equal(t, []string{"a", "b"}, keys)
}

func TestABadS3ConfigIsRefusedAtOnce(t *testing.T) {
	for config, want := range map[*s3.Config]string{
		{Endpoint: "http://127.0.0.1:1"}:                                                        "bucket",
		{Bucket: "bucket", Endpoint: "127.0.0.1:1"}:                                             "http://host[:port]",
		{Bucket: "bucket", Endpoint: "http://127.0.0.1:1/bucket"}:                               "http://host[:port]",
		{Bucket: "bucket", Endpoint: "http://127.0.0.1:1", Prefix: "a/.."}:                      "prefix",
		{Bucket: "bucket", Endpoint: "http://127.0.0.1:1", Checksum: "adler"}:                   "none of crc32c",
		{Bucket: "bucket", Endpoint: "http://127.0.0.1:1", VirtualHostStyle: true}:              "not an IP address",
		{Bucket: "bucket", Region: "auto"}:                                                      "not one of Amazon's regions",
		{Bucket: "bucket", Region: "us-east-1", Endpoint: "https://s3.eu-west-1.amazonaws.com"}: "the endpoint is in eu-west-1",
	} {
		_, err := s3.New(*config)
		require.ErrorContains(t, err, want)
	}
}

func TestAProxysPlainNotFoundIsAnOutage(t *testing.T) {
	for _, body := range []string{"", "404 page not found", "<html><body>Not Found</body></html>", `{"message":"no route"}`} {
		store, _ := mockS3(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, body)
		})
		for _, err := range []error{store.Get(t.Context(), "k", 0, make([]byte, 1)), store.Delete(t.Context(), "k")} {
			require.ErrorContains(t, err, "any proxy")
			require.NotErrorIs(t, err, object.ErrNotFound)
		}
	}
	store, _ := mockS3(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "NoSuchKey") })
	require.ErrorIs(t, store.Get(t.Context(), "k", 0, make([]byte, 1)), object.ErrNotFound)
	require.NoError(t, store.Delete(t.Context(), "k"))
}
