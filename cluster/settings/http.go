package settings

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/tarnlog/tarn/cluster/auth"
)

// HTTPListener is the name under which the HTTP port takes a listener's ssl.* keys.
const HTTPListener = "HTTP"

// HTTPSecurity is how the HTTP port is secured.
type HTTPSecurity struct {
	// Authenticates says that requests need credentials.
	Authenticates bool
	// NeedsTLS says that credentials may not come in the clear from beyond loopback. Writing
	// tarn.http.tls=false out allows that, as for a proxy that ends TLS.
	NeedsTLS bool
	TLS      *auth.TLSConfig // Nil for plain HTTP.
	Names    auth.MappingRules
}

// HTTPSecurity reads no file, and does not fail for Values that Load returned.
func (v *Values) HTTPSecurity() (HTTPSecurity, error) {
	listeners, err := v.Security()
	http := HTTPSecurity{Authenticates: listeners.Authenticates(), NeedsTLS: !TarnHTTPTLS.IsSet(v)}
	if err != nil || TarnHTTPListen.Of(v) == "" {
		return http, err
	}
	s := v.scopeOf(HTTPListener)
	if !TarnHTTPTLS.Of(v) {
		if key := s.nameOf(SSLClientAuth.Name()); key != SSLClientAuth.Name() && read(s, SSLClientAuth) != tls.NoClientCert {
			err = fmt.Errorf("tarn.http.tls must be true, since %s asks for certificates", key)
		}
		return http, err
	}
	like := auth.SASLSSL // The bare ssl.client.auth counts only where it does for Kafka's clients.
	for _, l := range listeners.Listeners {
		if l.Protocol == auth.SSL && !l.Quorum {
			like = auth.SSL
		}
	}
	config, err := s.serverTLS(like)
	if config.ClientAuth != tls.NoClientCert { // Probes have no certificate, so the handshake demands none.
		config.ClientAuth, http.Authenticates = auth.ClientAuthRequested, true
	}
	http.TLS, http.Names = &config, read(s, SSLPrincipalMappingRules)
	return http, err
}

// checkHTTP is for settings whose listeners are sound.
func checkHTTP(v *Values) error {
	security, err := v.HTTPSecurity()
	address := TarnHTTPListen.Of(v)
	if err != nil || address == "" || isLoopback(address) || security.Authenticates || TarnHTTPExposeHealth.Of(v) || TarnHTTPAllowAnonymous.Of(v) {
		return err
	}
	return fmt.Errorf("tarn.http.listen is %s, beyond loopback, but no listener authenticates: set tarn.http.expose.health=true to serve "+
		"only health and metrics there, or tarn.http.allow.anonymous=true to let whoever reaches it read every topic", address)
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
