package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/oauth"
)

const (
	bearerPackage    = "org.apache.kafka.common.security.oauthbearer."
	unsecuredHandler = bearerPackage + "internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"
	// leastBackoff keeps a node from asking a failing provider without a pause.
	leastBackoff = 10 * time.Millisecond
)

// kafkaClasses has, by key, the classes of Kafka's whose work Tarn does itself. Before Kafka 4, the
// handlers were also in the package "secured".
var kafkaClasses = map[string][]string{
	"sasl.server.callback.handler.class": {
		bearerPackage + "OAuthBearerValidatorCallbackHandler", bearerPackage + "secured.OAuthBearerValidatorCallbackHandler", unsecuredHandler,
	},
	"sasl.login.callback.handler.class": {
		bearerPackage + "OAuthBearerLoginCallbackHandler", bearerPackage + "secured.OAuthBearerLoginCallbackHandler",
	},
	"sasl.oauthbearer.jwt.validator.class": {
		bearerPackage + "DefaultJwtValidator", bearerPackage + "BrokerJwtValidator", bearerPackage + "ClientJwtValidator",
	},
	"sasl.oauthbearer.jwt.retriever.class": {
		bearerPackage + "DefaultJwtRetriever", bearerPackage + "ClientCredentialsJwtRetriever", bearerPackage + "FileJwtRetriever",
	},
}

// checkHandler refuses a class of somebody else's, which would decide who gets in. The scope has its mechanism.
func (s scope) checkHandler(key *Key[string]) error {
	if class := read(s, key); class != "" && !slices.Contains(kafkaClasses[key.Name()], class) {
		return fmt.Errorf("%s is set, but Tarn runs no Java classes and would authenticate otherwise", s.nameOf(key.Name()))
	}
	return nil
}

// tokenRules returns which tokens a listener takes.
func (s scope) tokenRules(jaas auth.JAAS) (rules oauth.Rules, err error) {
	s = s.with(auth.OAuthBearer)
	rules = oauth.Rules{
		Unsigned: read(s, SASLServerHandler) == unsecuredHandler,
		Issuer:   read(s, OAuthIssuer), Audiences: read(s, OAuthAudience),
		SubjectClaim: read(s, OAuthSubjectClaim), ClockSkew: read(s, OAuthClockSkew),
	}
	if rules.Unsigned && read(s, OAuthJWKSURL) != nil {
		return rules, fmt.Errorf("%s takes unsigned tokens at listener %s, which also has %s: remove one",
			s.nameOf(SASLServerHandler.Name()), s.listener, s.nameOf(OAuthJWKSURL.Name()))
	}
	if rules.Unsigned {
		rules.Issuer = cmp.Or(rules.Issuer, oauth.AnyIssuer)
		return rules, nil
	}
	rules.Keys = oauth.KeySource{
		Refresh: read(s, OAuthJWKSRefresh), Backoff: max(read(s, OAuthJWKSBackoff), leastBackoff), MaxBackoff: read(s, OAuthJWKSMaxBackoff),
	}
	rules.Keys.URL = read(s, OAuthJWKSURL)
	switch {
	case rules.Keys.URL == nil:
		return rules, fmt.Errorf("%s must be set, since %s has OAUTHBEARER for listener %s: unsigned tokens are not taken by default",
			OAuthJWKSURL.Name(), s.nameOf(SASLEnabledMechanisms.Name()), s.listener)
	case rules.Issuer == "":
		return rules, fmt.Errorf("%s must be set, since listener %s takes OAUTHBEARER and a provider may sign other tenants' tokens "+
			"with the same keys: give the iss claim of your tokens, or * to take any", OAuthIssuer.Name(), s.listener)
	}
	trust, err := s.providerTLS(jaas)
	rules.Keys.TLS = trust.Client
	return rules, err
}

// tokenLogin returns how a node or a client gets the tokens that it logs in with.
func (s scope) tokenLogin(jaas auth.JAAS) (auth.Login, error) {
	s = s.with(auth.OAuthBearer)
	source := &oauth.Source{
		ClientID:     cmp.Or(read(s, OAuthClientID), jaas.Options["clientId"]),
		ClientSecret: cmp.Or(read(s, OAuthClientSecret), jaas.Options["clientSecret"]),
		Scope:        cmp.Or(read(s, OAuthScope), jaas.Options["scope"]),
		SubjectClaim: read(s, OAuthSubjectClaim),
	}
	source.URL = read(s, OAuthTokenURL)
	switch {
	case source.URL == nil:
		return auth.Login{}, fmt.Errorf("%s must say where to get a token when sasl.mechanism is OAUTHBEARER", OAuthTokenURL.Name())
	case !source.IsFile() && (source.ClientID == "" || source.ClientSecret == ""):
		return auth.Login{}, fmt.Errorf("%s and %s must be set, or clientId and clientSecret in %s, to get a token with",
			OAuthClientID.Name(), OAuthClientSecret.Name(), SASLJAASConfig.Name())
	}
	trust, err := s.providerTLS(jaas)
	source.TLS = trust.Client
	return auth.Login{Mechanism: auth.OAuthBearer, Tokens: source}, err
}

// providerTLS returns how to reach a provider. As in Kafka, that is in the ssl.* options of the login module,
// and not in the listener's own keys.
func (s scope) providerTLS(jaas auth.JAAS) (auth.TLSConfig, error) {
	options := scope{given: map[string]string{}, prefixes: []string{""}}
	var err error
	for _, name := range sortedKeys(jaas.Options) {
		text := strings.TrimSpace(jaas.Options[name])
		switch key := brokerKeysByName[name]; {
		case !strings.HasPrefix(name, "ssl."):
		case key == nil:
			err = cmp.Or(err, checkIgnoredSecurity(name, text))
		default:
			err = cmp.Or(err, key.check(text))
			options.given[name] = text
		}
	}
	config, conflict := options.tls(auth.SASLSSL)
	err = cmp.Or(err, conflict)
	if err != nil {
		return config, fmt.Errorf("in %s, %w", s.nameOf(SASLJAASConfig.Name()), err)
	}
	return config, nil
}
