package settings_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/settings"
)

const (
	bearerPrefix  = "listener.name.out.oauthbearer."
	bearerPackage = "org.apache.kafka.common.security.oauthbearer."
)

var withTokens = []string{
	"sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER",
	bearerPrefix + "sasl.oauthbearer.jwks.endpoint.url=https://id.test/keys", "sasl.oauthbearer.expected.issuer=https://id.test",
}

func TestKafkasKeysForOAuthBearerAreFollowed(t *testing.T) {
	rules := securityOf(t, slices.Concat(withTokens, []string{
		bearerPrefix + "sasl.server.callback.handler.class=" + bearerPackage + "OAuthBearerValidatorCallbackHandler",
		bearerPrefix + "sasl.oauthbearer.jwt.validator.class=" + bearerPackage + "BrokerJwtValidator",
		bearerPrefix + "sasl.jaas.config=" + auth.OAuthModule + " required;",
		"listener.name.out.sasl.oauthbearer.expected.audience=a, b", "sasl.oauthbearer.expected.audience=c",
		"sasl.oauthbearer.scope.claim.name=scp",
	})...).Listeners["OUT"].Tokens
	require.False(t, rules.Unsigned)
	require.Equal(t, []any{"https://id.test/keys", "https://id.test", []string{"a", "b"}, "sub", 30 * time.Second, time.Hour},
		[]any{rules.Keys.String(), rules.Issuer, rules.Audiences, rules.SubjectClaim, rules.ClockSkew, rules.Keys.Refresh})
}

func TestOAuthBearerThatWouldLetStrangersInStopsStartUp(t *testing.T) {
	for setting, cause := range map[string]string{
		bearerPrefix + "sasl.oauthbearer.jwks.endpoint.url=":                                      "unsigned tokens",
		bearerPrefix + "sasl.oauthbearer.jwks.endpoint.url=id.test/keys":                          "must be a URL",
		"sasl.oauthbearer.expected.issuer=":                                                       "other tenants",
		"sasl.oauthbearer.expected.audiance=kafka":                                                "did you mean",
		bearerPrefix + "sasl.server.callback.handler.class=com.example.Mine":                      "no Java classes",
		"sasl.oauthbearer.jwt.validator.class=com.example.Mine":                                   "no Java classes",
		"listener.name.uot.oauthbearer.sasl.oauthbearer.expected.audience=kafka":                  "would have no effect",
		bearerPrefix + "sasl.jaas.config=" + auth.OAuthModule + " required ssl.truststore.loc=a;": "not a known security setting",
	} {
		_, _, err := settings.Load(settings.Sources{Flags: slices.Concat(securedNode, withTokens, []string{setting})})
		key, _, _ := strings.Cut(strings.TrimPrefix(setting, bearerPrefix), "=")
		require.ErrorContains(t, err, cause, setting)
		require.ErrorContains(t, err, key, setting)
	}
}

func TestUnsignedTokensBesideAProvidersKeysStopStartUp(t *testing.T) {
	unsecured := bearerPrefix + "sasl.server.callback.handler.class=" + bearerPackage + "internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"
	_, _, err := settings.Load(settings.Sources{Flags: slices.Concat(securedNode, withTokens, []string{unsecured})})
	require.ErrorContains(t, err, "takes unsigned tokens at listener OUT")
	require.ErrorContains(t, err, "sasl.oauthbearer.jwks.endpoint.url")
}

func TestAProvidersURLIsDescribedWithoutItsCredentials(t *testing.T) {
	for _, key := range []string{"sasl.oauthbearer.jwks.endpoint.url", "sasl.oauthbearer.token.endpoint.url"} {
		described := settings.DescribeDynamic(map[string]string{key: "https://id.test/path?key=secret"})[0]
		require.Equal(t, "https://id.test/path?...", *described.Value, key)
		for _, synonym := range described.Synonyms {
			require.NotContains(t, *synonym.Value, "secret", key)
		}
	}
}

func TestKeysOfAMechanismThatIsNotInUseDoNoHarm(t *testing.T) {
	values := load(t, "sasl.enabled.mechanisms=GSSAPI", "sasl.mechanism.inter.broker.protocol=GSSAPI", "sasl.mechanism.controller.protocol=GSSAPI",
		"sasl.kerberos.service.name=kafka", "sasl.oauthbearer.clock.skew.seconds=30", "sasl.oauthbearer.jwks.endpoint.url=")
	securityOf(t, "listener.name.out.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;",
		bearerPrefix+"sasl.server.callback.handler.class=com.example.Mine", "sasl.mechanism.controller.protocol=GSSAPI")

	changes := []settings.Change{
		{Key: "sasl.kerberos.ticket.renew.jitter", Value: new("0.1")},
		{Key: "listener.name.plaintext.gssapi.sasl.kerberos.service.name", Value: new("kafka")},
	}
	edited, err := values.EditBroker(nil, changes, true)
	require.NoError(t, err)
	require.NoError(t, settings.CheckListenersExist(changes, []string{"PLAINTEXT"}))
	require.Equal(t, new("kafka"), settings.DescribeDynamic(edited)[0].Value)
}
