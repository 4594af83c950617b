package gcs

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/objecttest"
)

// mock returns a store without credentials whose nth request, from 1, is answered by serve.
func mock(t *testing.T, serve func(n int32, w http.ResponseWriter, r *http.Request)) (object.Store, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		serve(requests.Add(1), w, r)
	}))
	t.Cleanup(server.Close)
	store, err := New(Config{Bucket: "bucket", Endpoint: server.URL, Anonymous: true})
	require.NoError(t, err)
	return store, requests
}

func refuse(w http.ResponseWriter, status int, reason, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%d,"message":%q,"errors":[{"reason":%q}]}}`, status, message, reason)
}

func TestAnUploadOutlastsRateLimits(t *testing.T) {
	store, requests := mock(t, func(n int32, w http.ResponseWriter, _ *http.Request) {
		switch n {
		case 1, 2, 3:
			refuse(w, http.StatusServiceUnavailable, "backendError", "")
		case 4:
			refuse(w, http.StatusTooManyRequests, "rateLimitExceeded", "")
		default:
			fmt.Fprint(w, `{"name":"k","crc32c":"4waSgw=="}`)
		}
	})
	require.NoError(t, store.Put(t.Context(), "k", []byte("123456789")))
	require.EqualValues(t, 5, requests.Load())
	require.ErrorContains(t, store.Put(t.Context(), "k", []byte("other")), "do not match their checksum")
}

func TestADenialIsNotRetriedAndNamesItsCause(t *testing.T) {
	store, requests := mock(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusForbidden, "forbidden", "tarn does not have storage.objects.create access")
	})
	err := store.Put(t.Context(), "k", []byte("v"))
	require.ErrorIs(t, err, fs.ErrPermission)
	require.ErrorContains(t, err, "storage.objects.create")
	require.True(t, object.IsUnstored(err))
	require.EqualValues(t, 1, requests.Load())
}

func TestOnlyTheStoresOwnWordMakesAnObjectMissing(t *testing.T) {
	store, requests := mock(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "No such object: bucket/k", http.StatusNotFound)
	})
	require.ErrorIs(t, store.Get(t.Context(), "k", 0, make([]byte, 1)), object.ErrNotFound)
	require.EqualValues(t, 1, requests.Load())

	for name, listing := range map[string]http.HandlerFunc{
		"no route":        http.NotFound,
		"another service": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		"the object is listed": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"kind":"storage#objects","items":[{"name":"k"}]}`)
		},
	} {
		store, _ := mock(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("prefix") {
				listing(w, r)
			} else {
				http.NotFound(w, r)
			}
		})
		require.ErrorContains(t, store.Get(t.Context(), "k", 0, make([]byte, 1)), "any proxy", name)
		require.ErrorContains(t, store.Delete(t.Context(), "k"), "any proxy", name)
	}
}

func TestAListingGoesOnFromThePageAtWhichItBrokeOff(t *testing.T) {
	store, _ := mock(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		if n%2 == 0 {
			refuse(w, http.StatusInternalServerError, "backendError", "")
			return
		}
		name, next := r.URL.Query().Get("pageToken")+"a", ""
		if len(name) < 5 {
			next = name
		}
		fmt.Fprintf(w, `{"kind":"storage#objects","nextPageToken":%q,"items":[{"name":%q,"size":"7"}]}`, next, name)
	})
	var keys []string
	require.NoError(t, store.List(t.Context(), "", func(info object.Info) error {
		keys = append(keys, fmt.Sprint(info.Key, info.Size))
		return nil
	}))
	require.Equal(t, []string{"a7", "aa7", "aaa7", "aaaa7", "aaaaa7"}, keys)
}

func TestABadConfigIsRefusedAtOnce(t *testing.T) {
	for config, want := range map[*Config]string{
		{Bucket: "gs://bucket", Anonymous: true}:                             "lower-case letters",
		{Bucket: "bucket", Endpoint: "http://127.0.0.1:1"}:                   "only to an https endpoint",
		{Bucket: "bucket", Endpoint: "https://127.0.0.1:1/storage/v1"}:       "https://host[:port]",
		{Bucket: "bucket", Endpoint: "https://127.0.0.1:1", Prefix: "a/../"}: "prefix",
	} {
		_, err := New(*config)
		require.ErrorContains(t, err, want)
	}
}

// ownOnly fails a request for any host but the test's own server.
type ownOnly struct{ server *httptest.Server }

func (o ownOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != o.server.Listener.Addr().String() {
		return nil, fmt.Errorf("%s is not the test's server", r.URL.Host)
	}
	return o.server.Client().Transport.RoundTrip(r)
}

func TestTokensComeFromGooglesUsualSources(t *testing.T) {
	for _, source := range []string{"file", "metadata"} {
		t.Run(source, func(t *testing.T) {
			var issued atomic.Int32
			issue := func(token string) http.HandlerFunc {
				return func(w http.ResponseWriter, _ *http.Request) {
					issued.Add(1)
					w.Header().Set("Content-Type", "application/json")
					fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token)
				}
			}
			mux := http.NewServeMux()
			mux.Handle("POST /token", issue("file"))
			mux.Handle("GET /computeMetadata/v1/instance/service-accounts/default/token", issue("metadata"))
			mux.HandleFunc("GET /storage/", func(w http.ResponseWriter, r *http.Request) {
				assert.Equal(t, "Bearer "+source, r.Header.Get("Authorization"))
				fmt.Fprint(w, `{"kind":"storage#objects"}`)
			})
			secure, plain := httptest.NewTLSServer(mux), httptest.NewServer(mux)
			defer secure.Close()
			defer plain.Close()

			// The library takes the variable's word that there is a metadata server, and probes for none.
			t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(plain.URL, "http://"))
			t.Setenv("HOME", t.TempDir())
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
			if source == "file" {
				t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", userFile(t, secure.URL+"/token"))
			}

			store, err := newStore(Config{Bucket: "bucket", Endpoint: secure.URL}, ownOnly{secure})
			require.NoError(t, err)
			require.Zero(t, issued.Load(), "nothing is asked before it is needed")
			for range 2 {
				require.Empty(t, objecttest.Listing(t, store, ""))
			}
			require.EqualValues(t, 1, issued.Load())
		})
	}
}

func userFile(t *testing.T, tokenURL string) string {
	text, err := json.Marshal(map[string]string{
		"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "refresh", "token_uri": tokenURL,
	})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "credentials.json")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return file
}
