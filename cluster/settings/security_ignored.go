package settings

import (
	"fmt"
	"slices"
	"strings"
)

// refusedSecurity are the keys that put code or methods which Tarn lacks in charge of who gets in.
// They are refused with a listener's prefix too.
var refusedSecurity = map[string]struct{ harmless, why string }{
	"principal.builder.class": {
		harmless: "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
		why:      "Tarn runs no Java classes and would name clients otherwise",
	},
	"sasl.oauthbearer.jwt.validator.class": {why: "Tarn runs no Java classes and would check tokens otherwise"},
	"sasl.oauthbearer.jwt.retriever.class": {why: "Tarn runs no Java classes and would get tokens otherwise"},
	"sasl.client.callback.handler.class":   {why: "Tarn runs no Java classes and would log in otherwise"},
	"sasl.login.class":                     {why: "Tarn runs no Java classes and would log in otherwise"},
	"ssl.engine.factory.class":             {why: "Tarn runs no Java classes and would use its own TLS"},
	"ssl.provider":                         {why: "Tarn runs no Java classes and would use its own TLS"},
	"security.providers":                   {why: "Tarn runs no Java classes and would use its own cryptography"},
	"delegation.token.secret.key":          {why: "Tarn has no delegation tokens"},
}

// ignoredSecurity tune the JVM, or what cannot be turned on. One that ends with a dot
// stands for a family.
var ignoredSecurity = strings.Fields(`
	sasl.kerberos. sasl.oauthbearer. sasl.login.refresh. sasl.login.retry. sasl.login.connect.timeout.ms
	sasl.login.read.timeout.ms sasl.server.max.receive.size ssl.allow.dn.changes ssl.allow.san.changes
	ssl.keymanager.algorithm ssl.protocol ssl.secure.random.implementation ssl.trustmanager.algorithm
`)

// isKerberosKey matches the keys that tune Kerberos and the renewal of its tickets. Kafka lets an admin
// request change them. None is a secret, and none has any effect here.
func isKerberosKey(name string) bool {
	_, bare := splitSecurityKey(name)
	return strings.HasPrefix(bare, "sasl.kerberos.") || strings.HasPrefix(bare, "sasl.login.refresh.")
}

// splitSecurityKey takes a listener's prefix, which may end with a mechanism, off a security key.
// The owner comes as it was written, and is empty for any other key.
func splitSecurityKey(name string) (owner, bare string) {
	rest, prefixed := strings.CutPrefix(name, listenerPrefix)
	at := -1
	for _, family := range []string{".ssl.", ".sasl.", ".principal.builder.", "." + ConnectionsMaxReauth.Name()} {
		at = max(at, strings.LastIndex(rest, family)) // A listener may be named SSL.
	}
	if !prefixed || at <= 0 {
		return "", name
	}
	if earlier := strings.LastIndex(rest[:at+1], ".sasl.oauthbearer."); earlier > 0 {
		at = earlier
	}
	return rest[:at], rest[at+1:]
}

// securityKeyNamed returns the key for a listener's own TLS or SASL setting, or nil.
func securityKeyNamed(name string) *brokerKey {
	owner, bare := splitSecurityKey(name)
	if owner == "" || !slices.Contains(listenerKeys, brokerKeysByName[bare]) {
		return nil
	}
	key := *brokerKeysByName[bare]
	key.name = name
	return &key
}

// checkIgnoredSecurity is for a key that has no effect. It refuses one of TLS or SASL unless that
// is known to be harmless: a misspelt ssl.client.auth would leave a listener open.
func checkIgnoredSecurity(name, text string) error {
	_, bare := splitSecurityKey(name)
	if rule, refused := refusedSecurity[bare]; refused {
		if text == "" || text == rule.harmless || slices.Contains(kafkaClasses[bare], text) {
			return nil
		}
		return fmt.Errorf("%s is set, but %s", name, rule.why)
	}
	ignored := slices.ContainsFunc(ignoredSecurity, func(known string) bool {
		return bare == known || strings.HasSuffix(known, ".") && strings.HasPrefix(bare, known)
	})
	switch {
	case ignored || !strings.HasPrefix(bare, "ssl.") && !strings.HasPrefix(bare, "sasl."):
		return nil
	case brokerKeysByName[bare] != nil:
		return fmt.Errorf("%s cannot be given to one listener: set %s", name, bare)
	}
	return fmt.Errorf("%s is not a known security setting%s", name, suggest(bare, sortedKeys(brokerKeysByName)))
}
