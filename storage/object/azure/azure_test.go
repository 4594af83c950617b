package azure

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
)

// mock returns a store with a SAS token whose nth request, from 1, is answered by serve.
func mock(t *testing.T, serve func(n int32, w http.ResponseWriter, r *http.Request)) (object.Store, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "hunter2", r.URL.Query().Get("sig"))
		serve(requests.Add(1), w, r)
	}))
	t.Cleanup(server.Close)
	store, err := New(Config{Account: "acme", Container: "tarn", Endpoint: server.URL, SASToken: "?sp=rwdl&sig=hunter2"})
	require.NoError(t, err)
	return store, requests
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Ms-Error-Code", code)
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Refused.\nRequestId:1</Message><Detail>hunter2</Detail></Error>", code)
}

func TestAnUploadOutlastsABusyAccount(t *testing.T) {
	store, requests := mock(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "123456789", string(body))
		assert.Equal(t, "JfnnlDI7RTiF9RgfG2JNCw==", r.Header.Get("Content-Md5"))
		if n < 5 {
			refuse(w, http.StatusServiceUnavailable, "ServerBusy")
			return
		}
		w.WriteHeader(http.StatusCreated)
	})
	require.NoError(t, store.Put(t.Context(), "k", []byte("123456789")))
	require.EqualValues(t, 5, requests.Load())
}

func TestErrorsNameTheCauseAndNeverTheSASToken(t *testing.T) {
	for want, serve := range map[string]http.HandlerFunc{
		"access denied (AuthenticationFailed)": func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusForbidden, "AuthenticationFailed")
		},
		"no such bucket: Refused.": func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "ContainerNotFound") },
		"any proxy":                http.NotFound,
		"EOF":                      func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		store, _ := mock(t, func(_ int32, w http.ResponseWriter, r *http.Request) { serve(w, r) })
		for _, err := range []error{store.Get(t.Context(), "k", 0, make([]byte, 1)), store.Delete(t.Context(), "k")} {
			require.ErrorContains(t, err, want)
			require.NotErrorIs(t, err, object.ErrNotFound)
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

// The race detector is the judge: net/http goes on sending a body after an early reply.
func TestAFailedPutLeavesItsDataAlone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	store, _ := mock(t, func(_ int32, _ http.ResponseWriter, r *http.Request) {
		cancel()
		_, _ = io.Copy(io.Discard, r.Body)
	})
	data := make([]byte, 16<<20)
	require.ErrorIs(t, store.Put(ctx, "k", data), context.Canceled)
	copy(data, make([]byte, len(data)))
}

func TestAListingGoesOnWhereItBrokeOffAndLeavesOutFolders(t *testing.T) {
	const page = `<EnumerationResults><Blobs>
		<Blob><Name>folder</Name><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>
		<Blob><Name>folder/%s</Name><Properties><Content-Length>7</Content-Length></Properties></Blob>
		</Blobs><NextMarker>%s</NextMarker></EnumerationResults>`
	store, _ := mock(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		switch n {
		case 1:
			fmt.Fprintf(w, page, "a", "next")
		case 2:
			refuse(w, http.StatusInternalServerError, "InternalError")
		case 3:
			assert.Equal(t, "next", r.URL.Query().Get("marker"))
			fmt.Fprintf(w, page, "b", "")
		default:
			fmt.Fprint(w, "<html></html>")
		}
	})
	var keys []string
	visit := func(info object.Info) error {
		keys = append(keys, fmt.Sprint(info.Key, info.Size))
		return nil
	}
	require.NoError(t, store.List(t.Context(), "", visit))
	require.Equal(t, []string{"folder/a7", "folder/b7"}, keys)
	require.ErrorContains(t, store.List(t.Context(), "", visit), "any proxy", "a stranger's page is no empty listing")
}

func TestABadConfigIsRefusedAtOnceAndNotShown(t *testing.T) {
	const endpoint = "http://127.0.0.1:1"
	for config, want := range map[*Config]string{
		{Container: "tarn", Endpoint: endpoint}:                                                  "the account",
		{Account: "acme", Container: "Tarn/x", Endpoint: endpoint}:                               "the container",
		{Account: "acme", Container: "tarn", Endpoint: endpoint}:                                 "only to an https endpoint",
		{Account: "acme", Container: "tarn", Endpoint: endpoint + "?sig=hunter2"}:                "http://host[:port][/path]",
		{Account: "acme", Container: "tarn", Endpoint: endpoint, AccountKey: "hunter2!"}:         "base64",
		{Account: "acme", Container: "tarn", Endpoint: endpoint, SASToken: "hunter2"}:            "sig=",
		{Account: "acme", Container: "tarn", Endpoint: endpoint, SASToken: "a://?a&sig=hunter2"}: "sig=",
	} {
		_, err := New(*config)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
