package security

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestTheConsoleDecodesUnderTheViewersACLs(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLSSL, auth.SASLSSL, standardAuthorizer, httpOverTLS)
	ctx := rig.Patient(t)
	nobody := s.visit(1).sending("Content-Type", "application/json")
	admin, reader := nobody.as("admin"), nobody.as("alice")
	for _, topic := range []string{"open", "closed"} {
		_, err := s.admin().CreateTopic(ctx, 1, 1, nil, topic)
		require.NoError(t, err)
		admin.gets(t, http.StatusOK, "/registry/subjects/"+topic+"-value/versions",
			`{"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"of_`+topic+`\",\"type\":\"int\"}]}"}`)
	}
	grant := kadm.NewACLs().Allow("User:alice").AllowHosts().Topics("open").ResourcePatternType(kadm.ACLPatternLiteral)
	_, err := s.admin().CreateACLs(ctx, grant.Operations(kadm.OpRead))
	require.NoError(t, err)
	const records = "/api/v1/topics/open/records"

	// A record that names the other topic's schema does not show that schema's fields to this topic's readers.
	rig.ProduceValues(t, s.client("admin"), "open", "\x00\x00\x00\x00\x01\x02", "\x00\x00\x00\x00\x02\x02")
	shown := reader.gets(t, http.StatusOK, records)
	assert.Contains(t, shown, `"end_offset":2`)
	assert.Contains(t, shown, `"json":"{\"of_open\":1}"`)
	assert.NotContains(t, shown, "of_closed")
	assert.Contains(t, admin.gets(t, http.StatusOK, records), "of_closed")
	assert.NotContains(t, reader.gets(t, http.StatusOK, records), "of_closed")
}
