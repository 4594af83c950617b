package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/auth"
)

const clientProtocolKey, clientMechanismKey = "security.protocol", "sasl.mechanism"

// IsClientSecurityKey reports whether a key of a client's file is one for ClientSecurity.
func IsClientSecurityKey(name string) bool {
	family, _, _ := strings.Cut(name, ".")
	return family == "ssl" || family == "sasl" || family == "security"
}

// ClientSecurity reads the TLS and SASL settings in a client's properties: the result's Protocol,
// TLS and Login. It refuses any that it would have to drop.
func ClientSecurity(properties map[string]string) (c auth.ListenerConfig, err error) {
	s, needsProtocol := scope{given: map[string]string{}, prefixes: []string{""}}, ""
	var m auth.Mechanism
	for _, name := range sortedKeys(properties) {
		text := strings.TrimSpace(properties[name])
		switch key := brokerKeysByName[name]; {
		case !IsClientSecurityKey(name):
			continue
		case name == clientProtocolKey:
			err = (&definition{name: name, syntax: securityProtocol.syntax()}).check(text)
			c.Protocol = auth.Protocol(strings.ToUpper(text))
		case name == clientMechanismKey:
			err = (&definition{name: name, syntax: mechanism.syntax()}).check(text)
			m, needsProtocol = auth.Mechanism(strings.ToUpper(text)), name
		case slices.Contains(listenerKeys, key):
			err = key.check(text)
			s.given[name], needsProtocol = text, name
		case key != nil || strings.HasPrefix(name, "security.") && refusedSecurity[name].why == "":
			err = fmt.Errorf("%s is not a client's setting", name)
		default:
			err = checkIgnoredSecurity(name, text)
		}
		if err != nil {
			return c, err
		}
	}
	if m == gssapi && (c.Protocol == "" || c.Protocol.HasSASL()) {
		return c, fmt.Errorf("%s is %s, but %w", clientMechanismKey, m, errUnknownMechanism)
	}
	if c.Protocol == "" && needsProtocol != "" {
		return c, fmt.Errorf("%s is set, but %s is not, so the connection would be in plain text", needsProtocol, clientProtocolKey)
	}
	if c.Protocol.HasTLS() {
		if c.TLS, err = s.tls(c.Protocol); err != nil {
			return c, err
		}
	}
	if c.Protocol.HasSASL() && m == "" {
		return c, errors.New(clientMechanismKey + " must be one of " + mechanismNames)
	} else if c.Protocol.HasSASL() {
		c.Login, err = s.login(m)
	}
	return c, err
}
