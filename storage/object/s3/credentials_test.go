package s3_test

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

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

// mockAWS is a bucket, STS, a container's endpoint and an instance's in one. The environment names
// it for every service that has a default address, and holds nothing else of AWS's.
type mockAWS struct {
	url      string
	dir      string
	issued   atomic.Int32
	down     atomic.Bool // Whether it refuses to issue credentials.
	refused  atomic.Int32
	lifetime time.Duration
	signedBy atomic.Value
}

func newMockAWS(t *testing.T, lifetime time.Duration) *mockAWS {
	m := &mockAWS{dir: t.TempDir(), lifetime: lifetime}
	issue := func(layout, source string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if m.down.Load() {
				m.refused.Add(1)
				w.WriteHeader(http.StatusForbidden)
				return
			}
			fmt.Fprintf(w, layout, fmt.Sprint(source, m.issued.Add(1)), time.Now().Add(m.lifetime).UTC().Format(time.RFC3339))
		}
	}
	const inJSON = `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":%q}`
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /bucket/", func(_ http.ResponseWriter, r *http.Request) {
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		key, _, _ := strings.Cut(credential, "/")
		m.signedBy.Store(key)
	})
	mux.HandleFunc("POST /{$}", issue(`<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
		<AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>
		</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, "web"))
	mux.HandleFunc("GET /container", issue(inJSON, "container"))
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "600")
		fmt.Fprint(w, "token")
	})
	mux.HandleFunc("GET /latest/meta-data/iam/security-credentials/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "role") })
	mux.HandleFunc("GET /latest/meta-data/iam/security-credentials/role", issue(inJSON, "instance"))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.url = server.URL

	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // Restores it afterwards.
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for _, name := range []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS"} {
		t.Setenv(name, m.url)
	}
	t.Setenv("AWS_CONFIG_FILE", m.file(t, "config", ""))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", m.file(t, "credentials", ""))
	return m
}

func (m *mockAWS) file(t *testing.T, name, text string) string {
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o600))
	return filepath.Join(m.dir, name)
}

func (m *mockAWS) open(t *testing.T, awsSources bool) object.Store {
	store, err := s3.New(s3.Config{Bucket: "bucket", Endpoint: m.url, PathStyle: true, AWSSources: awsSources})
	require.NoError(t, err)
	require.Zero(t, m.issued.Load(), "nothing is asked before it is needed")
	return store
}

// signer returns the access key of a request.
func (m *mockAWS) signer(t *testing.T, store object.Store) string {
	require.NoError(t, store.Put(t.Context(), "k", []byte("v")))
	return m.signedBy.Load().(string)
}

// signers returns the access keys of two requests.
func (m *mockAWS) signers(t *testing.T, awsSources bool) []string {
	store := m.open(t, awsSources)
	return []string{m.signer(t, store), m.signer(t, store)}
}

func TestCredentialsComeFromAWSsSourcesOnlyWhenChosen(t *testing.T) {
	for key, arrange := range map[string]func(*testing.T, *mockAWS){
		"variable": func(t *testing.T, _ *mockAWS) {
			t.Setenv("AWS_ACCESS_KEY_ID", "variable")
			t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
		},
		"shared": func(t *testing.T, m *mockAWS) {
			t.Setenv("AWS_PROFILE", "tarn")
			m.file(t, "credentials", "[tarn]\naws_access_key_id=shared\naws_secret_access_key=s\n")
		},
		"web1": func(t *testing.T, m *mockAWS) {
			t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", m.file(t, "token", "jwt"))
			t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::1:role/tarn")
		},
		"container1": func(t *testing.T, m *mockAWS) { t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", m.url+"/container") },
		"instance1":  func(*testing.T, *mockAWS) {},
	} {
		t.Run(key, func(t *testing.T) {
			m := newMockAWS(t, time.Hour)
			arrange(t, m)
			require.Equal(t, []string{"", ""}, m.signers(t, false))
			require.Equal(t, []string{key, key}, m.signers(t, true))
		})
	}
}

func TestCredentialsThatEndSoonAreRenewed(t *testing.T) {
	m := newMockAWS(t, time.Minute)
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", m.url+"/container")
	store := m.open(t, true)
	first := m.signer(t, store)
	require.Eventually(t, func() bool { return m.signer(t, store) != first }, time.Minute, 50*time.Millisecond)
}

func TestCredentialsAreUsedWhileValidIfTheirSourceFails(t *testing.T) {
	m := newMockAWS(t, time.Minute)
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", m.url+"/container")
	store := m.open(t, true)
	first := m.signer(t, store)
	m.down.Store(true)
	for m.refused.Load() < 2 { // The second refusal shows that the first has been noted.
		require.Equal(t, first, m.signer(t, store))
		time.Sleep(50 * time.Millisecond)
	}
	m.down.Store(false)
	require.Eventually(t, func() bool { return m.signer(t, store) != first }, time.Minute, 50*time.Millisecond)
}
