package settings

import (
	"fmt"
	"strings"

	"github.com/tarnlog/tarn/cluster/auth"
)

// checkQuorumIsClosed refuses a controller listener that a secured cluster leaves open by default.
// Whoever links to it reads all metadata, users' keys included, and can change it.
func checkQuorumIsClosed(v *Values, config auth.Config) error {
	secured := config.Authenticates() || v.ACLPolicy() != nil || len(config.InitialUsers) > 0
	if !secured {
		return nil
	}
	for _, l := range v.node.Listeners {
		if !l.Controller || isLoopback(l.Address) {
			continue
		}
		const danger = "whoever reaches it could read users' keys and change all metadata"
		scope := v.scopeOf(l.Name)
		_, clientAuthIsSet := scope.given[scope.nameOf(SSLClientAuth.Name())]
		switch protocol := config.Listeners[l.Name].Protocol; {
		case protocol == auth.Plaintext && !ListenerSecurityProtocolMap.IsSet(v):
			return fmt.Errorf("listener.security.protocol.map is not set, so the controller listener %[1]s is open, and %[2]s: "+
				"list every listener there, with %[1]s:SASL_SSL or %[1]s:SSL, or with %[1]s:PLAINTEXT if only nodes can reach it",
				l.Name, danger)
		case protocol == auth.SSL && !clientAuthIsSet:
			return fmt.Errorf("the controller listener %s asks for no certificate, and %s: "+
				"write %s=required, or none if only nodes can reach it", l.Name, danger, clientAuthKeyOf(l.Name))
		}
	}
	return nil
}

// clientAuthKeyOf returns the name of one listener's own ssl.client.auth.
func clientAuthKeyOf(listener string) string {
	return listenerPrefix + strings.ToLower(listener) + "." + SSLClientAuth.Name()
}
