//go:build compat

package stores

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/objecttest"
	"github.com/tarnlog/tarn/test/internal/emulator"
)

// open returns an empty folder of the bucket.
func open(t *testing.T, server *emulator.Server, changes ...string) object.Store {
	store, err := server.Open(append(changes, "ursa.storage.path="+rand.Text())...)
	require.NoError(t, err)
	return store
}

// through returns the setting that puts a proxy before the emulator, which changes each request.
func through(t *testing.T, server *emulator.Server, change func(*http.Request)) string {
	target, err := url.Parse(server.Origin)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		change(r)
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	const key = "ursa.storage.s3.endpoint"
	return key + "=" + server.Settings(proxy.URL)[key]
}

func TestTheEmulatedStoresKeepTheContract(t *testing.T) {
	onBoth(t, func(t *testing.T, server *emulator.Server) {
		objecttest.Run(t, func(t *testing.T) object.Store { return open(t, server) })

		t.Run("a missing bucket is not a missing object", func(t *testing.T) {
			const key = "ursa.storage.s3.bucket"
			store := open(t, server, key+"="+server.Settings("")[key]+"-absent")
			require.ErrorContains(t, store.Put(t.Context(), "k", []byte("x")), "no such bucket")
			require.ErrorContains(t, store.Get(t.Context(), "k", 0, make([]byte, 1)), "no such bucket")
			require.ErrorContains(t, store.Delete(t.Context(), "k"), "no such bucket")
			require.ErrorContains(t, store.List(t.Context(), "", nil), "no such bucket")
		})

		t.Run("an upload that is damaged on its way fails", func(t *testing.T) {
			store := open(t, server, through(t, server, func(r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("as sent"), []byte("damaged"))))
			}))
			require.NoError(t, store.Put(t.Context(), "k", []byte("untouched")))
			require.Regexp(t, "(?i)checksum|crc32c|md5", store.Put(t.Context(), "k", []byte("as sent")))
		})

		if server.Name == emulator.Azure.Name {
			testAzuresCredentials(t, server)
		}
	})
}

func testAzuresCredentials(t *testing.T, server *emulator.Server) {
	t.Run("a wrong key is denied and not shown", func(t *testing.T) {
		key := base64.StdEncoding.EncodeToString([]byte("hunter2"))
		err := open(t, server, "ursa.storage.azure.account.key="+key).Put(t.Context(), "k", []byte("x"))
		require.ErrorIs(t, err, fs.ErrPermission)
		require.True(t, object.IsUnstored(err))
		require.NotContains(t, err.Error(), key)
	})

	t.Run("a SAS token allows what it names", func(t *testing.T) {
		client, err := emulator.AzureContainer(server.Origin)
		require.NoError(t, err)
		signed, err := client.GetSASURL(sas.ContainerPermissions{Read: true, Write: true, List: true}, time.Now().Add(time.Hour), nil)
		require.NoError(t, err)
		_, token, _ := strings.Cut(signed, "?")
		store := open(t, server, "ursa.storage.azure.account.key=", "ursa.storage.azure.sas.token="+token)
		require.NoError(t, store.Put(t.Context(), "a b/k", []byte("x")))
		require.NoError(t, store.Get(t.Context(), "a b/k", 0, make([]byte, 1)))
		require.Len(t, objecttest.Listing(t, store, "a b/"), 1)
		require.ErrorIs(t, store.Delete(t.Context(), "a b/k"), fs.ErrPermission)
	})
}
