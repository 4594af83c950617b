package security

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestTheConsoleWritesAndDecodesUnderTheViewersACLs(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLSSL, auth.SASLSSL, standardAuthorizer, httpOverTLS, tarntest.Set("tarn.http.allow.anonymous", "true"))
	ctx := rig.Patient(t)
	nobody := s.visit(1).sending("Content-Type", "application/json")
	admin, reader, writer := nobody.as("admin"), nobody.as("alice"), nobody.as("bob")
	for _, topic := range []string{"open", "closed"} {
		_, err := s.admin().CreateTopic(ctx, 1, 1, nil, topic)
		require.NoError(t, err)
		admin.gets(t, http.StatusOK, "/registry/subjects/"+topic+"-value/versions",
			`{"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"of_`+topic+`\",\"type\":\"int\"}]}"}`)
	}
	for user, operation := range map[string]kadm.ACLOperation{"alice": kadm.OpRead, "bob": kadm.OpWrite, "ANONYMOUS": kadm.OpAll} {
		grant := kadm.NewACLs().Allow("User:" + user).AllowHosts().Topics("open").ResourcePatternType(kadm.ACLPatternLiteral)
		_, err := s.admin().CreateACLs(ctx, grant.Operations(operation))
		require.NoError(t, err)
	}

	const records, draft = "/api/v1/topics/open/records", `{"value":"{\"of_open\":1}"}`
	assert.Contains(t, writer.gets(t, http.StatusOK, "/api/v1/topics/open/form"), `"value":{"id":1,"type":"AVRO"}`)
	writer.gets(t, http.StatusOK, records, draft)
	writer.gets(t, http.StatusForbidden, records)
	writer.gets(t, http.StatusForbidden, "/api/v1/topics/closed/records", draft)
	writer.sending("Sec-Fetch-Site", "cross-site").gets(t, http.StatusForbidden, records, draft)
	reader.gets(t, http.StatusForbidden, "/api/v1/topics/open/form")
	reader.gets(t, http.StatusForbidden, records, draft)
	// The Kafka listeners take no one without a login, so neither does this, whatever the ACLs say.
	assert.Contains(t, nobody.gets(t, http.StatusForbidden, records, draft), "takes a login")

	// A record that names the other topic's schema does not show that schema's fields to this topic's readers.
	rig.ProduceValues(t, s.client("admin"), "open", "\x00\x00\x00\x00\x02\x02")
	shown := reader.gets(t, http.StatusOK, records)
	assert.Contains(t, shown, `"end_offset":2`)
	assert.Contains(t, shown, `"json":"{\"of_open\":1}"`)
	assert.NotContains(t, shown, "of_closed")
	assert.Contains(t, admin.gets(t, http.StatusOK, records), "of_closed")
	assert.NotContains(t, reader.gets(t, http.StatusOK, records), "of_closed")
}
