//go:build compat

package s3_test

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/storage/object/objecttest"
	"github.com/tarnlog/tarn/storage/object/s3"
)

func TestMinIO(t *testing.T) {
	server, err := miniotest.Launch(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	open := func(t *testing.T, change func(*s3.Config)) object.Store {
		config := server.Config
		config.Prefix = rand.Text()
		change(&config)
		store, err := s3.New(config)
		require.NoError(t, err)
		return store
	}
	unchanged := func(*s3.Config) {}

	objecttest.Run(t, func(t *testing.T) object.Store { return open(t, unchanged) })

	t.Run("a missing bucket is not a missing object", func(t *testing.T) {
		store := open(t, func(c *s3.Config) { c.Bucket = "absent" })
		require.ErrorContains(t, store.Put(t.Context(), "k", []byte("x")), "no such bucket")
		require.ErrorContains(t, store.Get(t.Context(), "k", 0, make([]byte, 1)), "no such bucket")
		require.ErrorContains(t, store.Delete(t.Context(), "k"), "no such bucket")
		require.ErrorContains(t, store.List(t.Context(), "", nil), "no such bucket")
	})

	t.Run("a wrong secret is denied and not shown", func(t *testing.T) {
		err := open(t, func(c *s3.Config) { c.SecretKey = "hunter2" }).Put(t.Context(), "k", []byte("x"))
		require.ErrorContains(t, err, "access denied")
		require.NotContains(t, err.Error(), "hunter2")
	})

	t.Run("an upload that is damaged on its way is not stored", func(t *testing.T) {
		target, err := url.Parse(server.Config.Endpoint)
		require.NoError(t, err)
		forward := httputil.NewSingleHostReverseProxy(target)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(strings.ToUpper(string(body))))
			forward.ServeHTTP(w, r)
		}))
		defer proxy.Close()
		for _, checksum := range s3.Checksums {
			store := open(t, func(c *s3.Config) { c.Endpoint, c.Checksum = proxy.URL, checksum })
			require.Regexp(t, "Checksum|BadDigest", store.Put(t.Context(), "k", []byte("abc")), checksum)
			require.Empty(t, objecttest.Listing(t, store, ""))
			require.NoError(t, store.Put(t.Context(), "k", []byte("ABC")), checksum)
		}
	})

	t.Run("an upload must match the checksum that its caller knows", func(t *testing.T) {
		const check = 0xe3069283
		store := open(t, unchanged)
		require.ErrorContains(t, store.Put(t.Context(), "k", []byte("123456780"), check), "Checksum")
		require.Empty(t, objecttest.Listing(t, store, ""))
		require.NoError(t, store.Put(t.Context(), "k", []byte("123456789"), check))
	})

	t.Run("objects outlive a crash of the server", func(t *testing.T) {
		store := open(t, unchanged)
		require.NoError(t, store.Put(t.Context(), "k", []byte("x")))
		server.Stop()
		into := make([]byte, 1)
		require.ErrorContains(t, store.Get(t.Context(), "k", 0, into), "connection refused")
		require.NoError(t, server.Restart(t.Context()))
		require.NoError(t, store.Get(t.Context(), "k", 0, into))
		require.Equal(t, "x", string(into))
	})
}
