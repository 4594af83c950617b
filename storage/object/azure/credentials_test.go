package azure

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ownOnly fails a request for any host but the test's own server.
type ownOnly struct{ server *httptest.Server }

func (o ownOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != o.server.Listener.Addr().String() {
		return nil, fmt.Errorf("%s is not the test's server", r.URL.Host)
	}
	return o.server.Client().Transport.RoundTrip(r)
}

// mockAzure is a container, an authority and a managed identity's endpoint in one. A token names the
// proof that it was given for.
func mockAzure(t *testing.T, wantToken string, issued *atomic.Int32) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /adfs/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token"}`, "https://"+r.Host+"/adfs")
	})
	mux.HandleFunc("POST /adfs/token", func(w http.ResponseWriter, r *http.Request) {
		issued.Add(1)
		assert.Contains(t, r.FormValue("scope"), scope)
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, r.FormValue("client_secret")+r.FormValue("client_assertion"))
	})
	mux.HandleFunc("GET /identity", func(w http.ResponseWriter, r *http.Request) {
		issued.Add(1)
		fmt.Fprintf(w, `{"access_token":%q,"expires_on":"%d","resource":"https://storage.azure.com","token_type":"Bearer"}`,
			r.Header.Get("X-Identity-Header"), time.Now().Add(time.Hour).Unix())
	})
	mux.HandleFunc("DELETE /tarn/k", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer "+wantToken, r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusAccepted)
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)

	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AZURE_") || strings.HasPrefix(name, "IDENTITY_") || strings.HasPrefix(name, "MSI_") {
			t.Setenv(name, "") // Restores it afterwards.
			require.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "prod") // No command-line tool is run.
	t.Setenv("AZURE_AUTHORITY_HOST", server.URL)
	t.Setenv("IDENTITY_ENDPOINT", server.URL+"/identity") // In place of the instance's metadata service.
	t.Setenv("IDENTITY_HEADER", "managed")
	return server
}

func TestTokensComeFromAzuresUsualSources(t *testing.T) {
	application := func(t *testing.T) {
		t.Setenv("AZURE_TENANT_ID", "adfs") // The one tenant whose authority is not looked up at Microsoft.
		t.Setenv("AZURE_CLIENT_ID", "client")
	}
	for token, arrange := range map[string]func(*testing.T){
		"secret": func(t *testing.T) {
			application(t)
			t.Setenv("AZURE_CLIENT_SECRET", "secret")
		},
		"workload": func(t *testing.T) {
			application(t)
			file := filepath.Join(t.TempDir(), "token")
			require.NoError(t, os.WriteFile(file, []byte("workload"), 0o600))
			t.Setenv("AZURE_FEDERATED_TOKEN_FILE", file)
		},
		"managed": func(*testing.T) {},
	} {
		t.Run(token, func(t *testing.T) {
			var issued atomic.Int32
			server := mockAzure(t, token, &issued)
			arrange(t)
			store, err := newStore(Config{Account: "acme", Container: "tarn", Endpoint: server.URL}, ownOnly{server})
			require.NoError(t, err)
			require.Zero(t, issued.Load(), "nothing is asked before it is needed")
			for range 2 {
				require.NoError(t, store.Delete(t.Context(), "k"))
			}
			require.LessOrEqual(t, issued.Load(), int32(1)) // The library keeps a managed identity's token for the process.
		})
	}
}
