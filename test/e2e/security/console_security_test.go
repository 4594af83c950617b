package security

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const tablesPath = "/iceberg/v1/namespaces/default/tables"

var httpOverTLS = tarntest.Set("tarn.http.tls", "true")

// visitor makes HTTP requests of one node of a secured cluster.
type visitor struct {
	*secured
	node     int
	identity *certstest.Identity
	header   http.Header
}

func (s *secured) visit(node int) visitor {
	return visitor{secured: s, node: node, header: http.Header{}}
}

func (v visitor) sending(name, value string) visitor {
	v.header = v.header.Clone()
	v.header.Set(name, value)
	return v
}

func (v visitor) withPassword(user, password string) visitor {
	return v.sending("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

func (v visitor) as(user string) visitor { return v.withPassword(user, passwordOf(user)) }

func (v visitor) showing(identity *certstest.Identity) visitor {
	v.identity = identity
	return v
}

func (v visitor) try(method, path, body string) (status int, answer string, err error) {
	request, err := http.NewRequest(method, v.URL(v.node)+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header = v.header.Clone()
	response, err := (&http.Transport{TLSClientConfig: v.authority.ClientTLS(v.identity), DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// gets returns the answer, which must have a status, to a GET, or to a POST of the body.
func (v visitor) gets(t require.TestingT, want int, path string, body ...string) string {
	method := http.MethodGet
	if len(body) > 0 {
		method = http.MethodPost
	}
	status, answer, err := v.try(method, path, strings.Join(body, ""))
	require.NoError(t, err)
	require.Equal(t, want, status, "%s %s: %s", method, path, answer)
	require.NotContains(t, answer, planted)
	return answer
}

func (v visitor) tokenOf(user string) string {
	form := url.Values{"grant_type": {"client_credentials"}, "client_id": {user}, "client_secret": {passwordOf(user)}}
	answer := v.sending("Content-Type", "application/x-www-form-urlencoded").gets(v.t, http.StatusOK, iceberg.TokenPath, form.Encode())
	var issued struct {
		Token string `json:"access_token"`
	}
	require.NoError(v.t, json.Unmarshal([]byte(answer), &issued))
	return issued.Token
}

func TestHTTPHasTheClustersUsersAndACLs(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLSSL, auth.SASLSSL, tarntest.Brokers(3), standardAuthorizer, httpOverTLS,
		tarntest.Set("listener.name.http.ssl.client.auth", "required"), tarntest.Set("tarn.http.pprof", "true"),
		tarntest.Set(rig.CompactionInterval, "100"), tarntest.Set("tarn.iceberg.commit.interval.ms", "100"),
		tarntest.Set("tarn.lag.check.interval.ms", "200"))
	ctx, on, offsets := rig.Patient(t), new("true"), kadm.Offsets{}
	for _, topic := range []string{"open", "closed"} {
		_, err := s.admin().CreateTopic(ctx, 1, 1, map[string]*string{"ursa.storage.enable": on, "iceberg.enable": on}, topic)
		require.NoError(t, err)
		rig.ProduceValues(t, s.client("admin"), topic, "in "+topic)
		offsets.AddOffset(topic, 0, 0, -1)
	}
	require.NoError(t, s.admin().CommitAllOffsets(ctx, "readers", offsets))
	grant := func(user string, operation kadm.ACLOperation) *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:" + user).AllowHosts().Topics("open").Groups("readers").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operation)
	}
	for user, operation := range map[string]kadm.ACLOperation{"alice": kadm.OpRead, "bob": kadm.OpDescribe} {
		_, err := s.admin().CreateACLs(ctx, grant(user, operation))
		require.NoError(t, err)
	}
	nobody := s.visit(2)
	admin, token := nobody.as("admin"), s.visit(1).tokenOf("alice")
	withToken := nobody.sending("Authorization", "Bearer "+token)
	rig.Eventually(t, func(t *assert.CollectT) {
		admin.gets(t, http.StatusOK, tablesPath+"/closed")
		withToken.gets(t, http.StatusOK, tablesPath+"/open")
		nobody.as("bob").gets(t, http.StatusOK, "/api/v1/topics/open")
		require.Equal(t, []string{"1", "2", "3"}, rig.Pick(t, admin.gets(t, http.StatusOK, "/api/v1/volumes"), "volumes", "broker"))
		require.Subset(t, rig.Pick(t, admin.gets(t, http.StatusOK, "/api/v1/groups"), "groups", "group", "topic"), []string{`"readers" "open"`, `"readers" "closed"`})
	})

	t.Run("only health and metrics need no credentials", func(t *testing.T) {
		for _, path := range []string{"/livez", "/readyz", "/metrics"} {
			nobody.gets(t, http.StatusOK, path)
		}
		for _, v := range []visitor{nobody, nobody.withPassword("alice", "wrong"), nobody.as("mallory"), nobody.sending("Authorization", "Bearer "+token[:len(token)-4])} {
			for _, path := range []string{"/", "/api/v1/topics", "/iceberg/v1/config", "/debug/pprof/"} {
				v.gets(t, http.StatusUnauthorized, path)
			}
		}
		_, _, err := nobody.showing(certstest.NewAuthority().Issue("admin")).try(http.MethodGet, "/api/v1/topics", "")
		require.Error(t, err, "another authority's certificate")
	})

	t.Run("metrics name only what the caller may describe", func(t *testing.T) {
		scrape := func(t require.TestingT, user string) (all string) {
			for node := 1; node <= 3; node++ {
				v := s.visit(node)
				if user != "" {
					v = v.as(user)
				}
				all += v.gets(t, http.StatusOK, "/metrics")
			}
			return all
		}
		rig.Eventually(t, func(t *assert.CollectT) {
			for user, topic := range map[string]string{"admin": "closed", "alice": "open"} {
				series := scrape(t, user)
				require.Contains(t, series, `{group="readers",topic="`+topic+`"}`)
				require.Contains(t, series, `{table="default.`+topic+`"`)
			}
		})
		require.NotRegexp(t, `[".]closed"`, scrape(t, "alice"))
		anonymous := scrape(t, "")
		require.NotRegexp(t, `[".](open|closed|readers)"`, anonymous)
		require.Contains(t, anonymous, "\ntarn_live_brokers 3\n")
		require.Regexp(t, `\ntarn_metrics_withheld_series [1-9]`, anonymous)
		require.NotRegexp(t, `\ntarn_metrics_withheld_series [1-9]`, scrape(t, "admin"))
		nobody.withPassword("alice", "wrong").gets(t, http.StatusUnauthorized, "/metrics")
	})

	for way, alice := range map[string]visitor{"password": nobody.as("alice"), "certificate": nobody.showing(s.authority.Issue("Alice")), "another node's token": withToken} {
		t.Run("by "+way, func(t *testing.T) {
			require.Contains(t, alice.gets(t, http.StatusOK, "/api/v1/cluster"), `"principal":"User:alice"`)
			require.Equal(t, []string{`"open"`}, rig.Pick(t, alice.gets(t, http.StatusOK, "/api/v1/topics"), "topics", "name"))
			require.Equal(t, []string{`"open"`}, rig.Pick(t, alice.gets(t, http.StatusOK, tablesPath), "identifiers", "name"))
			require.Contains(t, alice.gets(t, http.StatusOK, "/api/v1/topics/open/records"), "in open")
			require.Contains(t, alice.gets(t, http.StatusOK, tablesPath+"/open"), "metadata-location")
			for _, path := range []string{"/api/v1/groups", "/api/v1/tables"} {
				answer := alice.gets(t, http.StatusOK, path)
				require.Contains(t, answer, `"open"`)
				require.NotContains(t, answer, "closed")
			}
			for _, path := range []string{tablesPath + "/closed", "/api/v1/topics/closed/records", "/api/v1/topics/absent", "/api/v1/volumes", "/api/v1/mirrors", "/api/v1/state", "/debug/pprof/"} {
				require.Contains(t, alice.gets(t, http.StatusForbidden, path), "User:alice needs")
			}
			alice.gets(t, http.StatusForbidden, tablesPath+"/open", `{"updates":[{"action":"set-properties","updates":{"a":"b"}}]}`)
		})
	}

	t.Run("DESCRIBE shows no rows", func(t *testing.T) {
		for _, path := range []string{tablesPath + "/open", "/api/v1/topics/open/records"} {
			require.Contains(t, nobody.as("bob").gets(t, http.StatusForbidden, path), "User:bob needs READ on TOPIC")
		}
	})

	t.Run("a super user gets profiles, and no location outside the warehouse", func(t *testing.T) {
		require.Contains(t, admin.gets(t, http.StatusOK, "/debug/pprof/goroutine?debug=1"), "goroutine profile")
		var loaded struct {
			File string `json:"metadata-location"`
		}
		require.NoError(t, json.Unmarshal([]byte(admin.gets(t, http.StatusOK, tablesPath+"/open")), &loaded))
		sound, err := os.ReadFile(strings.TrimPrefix(loaded.File, "file://"))
		require.NoError(t, err)
		outside := t.TempDir()
		copied := filepath.Join(outside, "copy.metadata.json")
		require.NoError(t, os.WriteFile(copied, sound, 0o600))
		warehouse, _, _ := strings.Cut(loaded.File, "/tables/")
		const create = `{"name":"stray","location":%q,"schema":{"type":"struct","fields":[{"id":1,"name":"a","type":"long","required":false}]}}`
		for _, location := range []string{"file://" + outside, warehouse + "/wal", warehouse + "/tables/../wal"} {
			require.Contains(t, admin.gets(t, http.StatusBadRequest, tablesPath, fmt.Sprintf(create, location)), "warehouse")
		}
		register := fmt.Sprintf(`{"name":"stray","metadata-location":%q}`, "file://"+copied)
		require.Contains(t, admin.gets(t, http.StatusBadRequest, "/iceberg/v1/namespaces/default/register", register), "warehouse")
		require.Equal(t, []string{copied}, rig.FilesUnder(t, outside, ""))
		admin.gets(t, http.StatusOK, tablesPath, fmt.Sprintf(create, warehouse+"/tables/stray"))
	})

	t.Run("another site cannot use a browser's credentials", func(t *testing.T) {
		for _, v := range []visitor{admin.sending("Origin", "https://elsewhere.example"), admin.sending("Sec-Fetch-Site", "cross-site")} {
			require.Contains(t, v.gets(t, http.StatusForbidden, "/api/v1/topics"), "other sites")
			require.Contains(t, v.gets(t, http.StatusForbidden, "/iceberg/v1/namespaces", `{"namespace":["n"]}`), "other sites")
		}
		admin.sending("Origin", s.URL(2)).gets(t, http.StatusOK, "/iceberg/v1/namespaces", `{"namespace":["n"]}`)
	})

	t.Run("a token's rights end with the ACL, and the token with its user", func(t *testing.T) {
		_, err := s.admin().DeleteACLs(rig.Patient(t), grant("alice", kadm.OpRead))
		require.NoError(t, err)
		rig.Eventually(t, func(t *assert.CollectT) { withToken.gets(t, http.StatusForbidden, tablesPath+"/open") })
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			_, err = s.admin().AlterUserSCRAMs(rig.Patient(t), []kadm.DeleteSCRAM{{User: "alice", Mechanism: mechanism}}, nil)
			require.NoError(t, err)
		}
		rig.Eventually(t, func(t *assert.CollectT) { withToken.gets(t, http.StatusUnauthorized, tablesPath+"/open") })
	})

	for id := 1; id <= 3; id++ {
		requireNoSecret(t, "the log", s.Log(id))
		require.NotContains(t, s.Log(id), token)
	}
}

func TestHTTPTakesTheCertificatesOfAClusterWithMutualTLS(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SSL, auth.SSL, standardAuthorizer, httpOverTLS)
	s.create(rig.Classic, "t")
	rig.ProduceValues(t, s.client("admin"), "t", "hello")
	s.visit(1).gets(t, http.StatusOK, "/readyz")
	s.visit(1).gets(t, http.StatusUnauthorized, "/api/v1/topics/t/records")
	s.visit(1).showing(s.authority.Issue("alice")).gets(t, http.StatusForbidden, "/api/v1/topics/t/records")
	require.Contains(t, s.visit(1).showing(s.authority.Issue("admin")).gets(t, http.StatusOK, "/api/v1/topics/t/records"), "hello")
}
