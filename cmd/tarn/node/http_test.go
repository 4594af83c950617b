package node

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

// startWithUser starts a lone node on loopback, which has the user ada, and returns its HTTP routes.
func startWithUser(t *testing.T, flags ...string) http.Handler {
	values, _, err := settings.Load(settings.Sources{Flags: append(flags,
		"log.dirs="+t.TempDir(), "listeners=SASL_PLAINTEXT://127.0.0.1:0", "tarn.http.listen=127.0.0.1:0",
		"sasl.enabled.mechanisms=PLAIN", "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule "+
			"required username=ada password=secret user_ada=secret;",
	)})
	require.NoError(t, err)
	n, err := Start(t.Context(), values, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return n.http.Handler
}

// answerTo hands the routes a request that looks as if both its ends had the given address.
func answerTo(routes http.Handler, ip, line string, withPassword bool) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	local := &net.TCPAddr{IP: net.ParseIP(ip), Port: 8080}
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, local)
	request := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader("grant_type=client_credentials"))
	request.RemoteAddr, request.Host = ip+":50000", local.String()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if withPassword {
		request.SetBasicAuth("ada", "secret")
	}
	answer := httptest.NewRecorder()
	routes.ServeHTTP(answer, request)
	return answer
}

func TestPasswordsCrossTheNetworkInTheClearOnlyIfThatIsWrittenOut(t *testing.T) {
	t.Parallel()
	const near, far = "127.0.0.1", "192.0.2.1"
	byDefault, writtenOut := startWithUser(t), startWithUser(t, "tarn.http.tls=false")
	for _, line := range []string{"GET /", "GET /api/v1/state", "GET /metrics", "POST /iceberg/v1/oauth/tokens"} {
		refused := answerTo(byDefault, far, line, true)
		require.Contains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, refused.Code, line)
		require.Contains(t, refused.Body.String(), "tarn.http.tls=true", line)
		require.Empty(t, answerTo(byDefault, far, line, false).Header().Get("WWW-Authenticate"), line)

		require.Equal(t, http.StatusOK, answerTo(byDefault, near, line, true).Code, line)
		require.Equal(t, http.StatusOK, answerTo(writtenOut, far, line, true).Code, line)
	}
	for _, line := range []string{"GET /livez", "GET /readyz", "GET /metrics"} {
		require.Equal(t, http.StatusOK, answerTo(byDefault, far, line, false).Code, line)
	}
	require.Equal(t, http.StatusForbidden, answerTo(byDefault, far, "GET /api/v1/state", false).Code)
	require.NotEmpty(t, answerTo(byDefault, near, "GET /", false).Header().Get("WWW-Authenticate"))
}
