package settings

import (
	"net/url"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
)

const tokensSection = "OAUTHBEARER"

// OAUTHBEARER. A listener's prefix may be followed by the mechanism's.
var (
	OAuthJWKSURL = define(tokensSection, "sasl.oauthbearer.jwks.endpoint.url", providerURL, "",
		"Where the provider publishes the keys that sign [its tokens](authentication.md#tokens): an `https:`, `http:` or `file:` URL.", perListener)
	OAuthIssuer = define(tokensSection, "sasl.oauthbearer.expected.issuer", text, "",
		"The `iss` claim that a token must have. Unlike in Kafka it must be set; `*` takes any.", perListener)
	OAuthAudience = define(tokensSection, "sasl.oauthbearer.expected.audience", list, "",
		"A token's `aud` claim must name one of these. Unset, only tokens that name no audience are taken.", perListener, emptyByDefault)
	OAuthSubjectClaim = define(tokensSection, "sasl.oauthbearer.sub.claim.name", text, "sub",
		"The claim that holds the user's name.", perListener)
	OAuthClockSkew = define(tokensSection, "sasl.oauthbearer.clock.skew.seconds", duration(intFrom(0), time.Second), "30",
		"How long before its start and after its expiry a token is taken.", perListener)
	OAuthJWKSRefresh = define(tokensSection, "sasl.oauthbearer.jwks.endpoint.refresh.ms", millis(longFrom(0)), "3600000",
		"How often the keys are fetched, and so how long a withdrawn key may still be trusted. A token with an unknown key also causes a fetch.", perListener)
	OAuthJWKSBackoff = define(tokensSection, "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", millis(longFrom(0)), "100",
		"The pause after a failed fetch. It doubles with each further failure.", perListener)
	OAuthJWKSMaxBackoff = define(tokensSection, "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", millis(longFrom(0)), "10000",
		"The longest such pause.", perListener)
	SASLServerHandler = define(tokensSection, "sasl.server.callback.handler.class", className, "",
		"Not needed. Kafka's `OAuthBearerValidatorCallbackHandler` is accepted, and its `OAuthBearerUnsecuredValidatorCallbackHandler` takes unsigned tokens. Any other class is refused for a mechanism that is in use.", perListener)

	OAuthTokenURL = define(tokensSection, "sasl.oauthbearer.token.endpoint.url", providerURL, "",
		"Where a node or a command that logs in by `OAUTHBEARER` gets its token. A `file:` URL names a file that holds one.", perListener)
	OAuthClientID = define(tokensSection, "sasl.oauthbearer.client.credentials.client.id", text, "",
		"The client to ask for that token as. Unset, it is `clientId` in `sasl.jaas.config`.", perListener)
	OAuthClientSecret = define(tokensSection, "sasl.oauthbearer.client.credentials.client.secret", password, "",
		"Its secret. Unset, it is `clientSecret` in `sasl.jaas.config`.", perListener)
	OAuthScope = define(tokensSection, "sasl.oauthbearer.scope", text, "",
		"The scope to ask for. Unset, it is `scope` in `sasl.jaas.config`.", perListener)
	SASLLoginHandler = define(tokensSection, "sasl.login.callback.handler.class", className, "",
		"Not needed. Kafka's `OAuthBearerLoginCallbackHandler` is accepted. Any other class is refused for a mechanism that is in use.", perListener)
)

var (
	className = format[string]{kmsg.ConfigTypeClass, "", verbatim}

	providerURL = convert(text, func(text string) (*url.URL, error) {
		if text == "" {
			return nil, nil
		}
		return oauth.ParseURL(text)
	})
)
