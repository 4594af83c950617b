package settings

import (
	"fmt"
	"maps"
	"strings"

	"github.com/tarnlog/tarn/cluster/auth"
)

// PortableSecurity returns the TLS and SASL settings in a client's properties, with the contents of its key store
// and its trust store in place of their files, so that a broker can use them.
func PortableSecurity(properties map[string]string) (map[string]string, error) {
	config, err := ClientSecurity(properties)
	if err != nil {
		return nil, err
	}
	portable := maps.Clone(properties)
	maps.DeleteFunc(portable, func(name, _ string) bool {
		ofStore := strings.HasPrefix(name, "ssl.keystore.") || strings.HasPrefix(name, "ssl.truststore.") || name == SSLKeyPassword.Name()
		return ofStore || !IsClientSecurityKey(name)
	})
	if config.TLS.Keys.IsSet() {
		portable[SSLKeystoreCertificateChain.Name()], portable[SSLKeystoreKey.Name()], err = config.TLS.Keys.PEM(true)
	}
	if config.TLS.Trust.IsSet() && err == nil {
		portable[SSLTruststoreCertificates.Name()], _, err = config.TLS.Trust.PEM(false)
	}
	if err != nil {
		return nil, err
	}
	_, err = SentSecurity(portable)
	return portable, err
}

// SentSecurity is ClientSecurity for settings that a client has sent to a broker. They may name no file, since the
// broker would read its own, and could be made to send it to another host.
func SentSecurity(properties map[string]string) (auth.ListenerConfig, error) {
	config, err := ClientSecurity(properties)
	if err != nil {
		return config, err
	}
	if tokens := config.Login.Tokens; tokens != nil && tokens.IsFile() {
		return config, fmt.Errorf("%s must be a provider's URL, since the brokers cannot read a file of yours", OAuthTokenURL.Name())
	}
	given := maps.Clone(properties)
	if jaas, err := auth.ParseJAAS(strings.TrimSpace(properties[SASLJAASConfig.Name()])); err == nil {
		maps.Copy(given, jaas.Options)
	}
	for _, key := range []*Key[string]{SSLKeystoreLocation, SSLTruststoreLocation} {
		if given[key.Name()] != "" || properties[key.Name()] != "" {
			return config, fmt.Errorf("%s names a file, which the brokers cannot read: give its content as PEM text", key.Name())
		}
	}
	return config, nil
}
