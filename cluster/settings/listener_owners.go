package settings

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/auth"
)

// checkListenerOwners refuses a security key or a quota for a listener that no node can have: the
// listener that was meant would go without it. One that is in the map may be another node's, since
// nodes share files.
func checkListenerOwners(v *Values, config auth.Config) error {
	protocols, _ := protocolsOf(v) // It has been checked.
	var faults []error
	for _, name := range sortedKeys(v.static) {
		owner := listenerOwning(name)
		switch {
		case owner == "" || owner == HTTPListener:
		case protocols[owner] == "":
			faults = append(faults, fmt.Errorf("%s would have no effect, since %s is not in listener.security.protocol.map: "+
				"correct the listener's name, or remove the key", name, owner))
		case strings.EqualFold(name, clientAuthKeyOf(owner)):
			faults = append(faults, checkClientAuthIsUsed(v, config, name, owner))
		}
	}
	return errors.Join(faults...)
}

// listenerOwning returns the listener that a key is for, in upper case, or "" if it is for none.
func listenerOwning(name string) string {
	if listener, _, isQuota := splitListenerKey(name); isQuota {
		return listener
	}
	owner, bare := splitSecurityKey(name)
	at := strings.LastIndex(owner, ".")
	takesMechanism := bare == ConnectionsMaxReauth.Name() || strings.HasPrefix(bare, "sasl.") && bare != SASLEnabledMechanisms.Name()
	if at > 0 && takesMechanism {
		if _, err := mechanism.parse(owner[at+1:]); err == nil {
			owner = owner[:at]
		}
	}
	return strings.ToUpper(owner)
}

// checkClientAuthIsUsed refuses to ask for certificates on a listener that a broker lacks, while one
// that it has asks for none by default. The map usually lists every protocol as a name, so
// listener.name.ssl.ssl.client.auth passes for a listener's key even if no listener is called SSL.
func checkClientAuthIsUsed(v *Values, config auth.Config, name, owner string) error {
	_, used := config.Listeners[owner]
	forQuorum := slices.ContainsFunc(ControllerListenerNames.Of(v), func(n string) bool { return strings.EqualFold(n, owner) })
	if used || forQuorum || read(v.scopeOf(owner), SSLClientAuth) == tls.NoClientCert {
		return nil
	}
	for _, l := range v.node.Listeners {
		served := config.Listeners[l.Name]
		hasOwnKey := v.scopeOf(l.Name).nameOf(SSLClientAuth.Name()) != SSLClientAuth.Name()
		if !l.Controller && served.Protocol.HasTLS() && served.TLS.ClientAuth == tls.NoClientCert && !hasOwnKey {
			return fmt.Errorf("%s is for %s, which is not one of listeners, while %s asks for no certificate: "+
				"write %s=required, or none if that is meant", name, owner, l.Name, clientAuthKeyOf(l.Name))
		}
	}
	return nil
}
