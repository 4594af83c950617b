package settings

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
)

const securitySection = "TLS and SASL"

// perListener marks a key that can be given to one listener, as listener.name.NAME.KEY.
func perListener(k *brokerKey) {
	k.doc += " Per listener."
	listenerKeys = append(listenerKeys, k)
}

var listenerKeys []*brokerKey

// TLS and SASL. Values.Security has them checked and put together.
var (
	SSLKeystoreLocation = define(securitySection, "ssl.keystore.location", text, "",
		"The file with the node's private key and certificate, in JKS, PKCS#12 or PEM. It is read again when it changes. See [security](../guides/security.md).", perListener)
	SSLKeystoreType = define(securitySection, "ssl.keystore.type", storeType, "JKS",
		"Only checked: a file's content tells its format.", perListener)
	SSLKeystorePassword = define(securitySection, "ssl.keystore.password", password, "",
		"The password of a key store in JKS or PKCS#12.", perListener)
	SSLKeyPassword = define(securitySection, "ssl.key.password", password, "",
		"The password of a private key in PEM, or in JKS if it is not the store's.", perListener)
	SSLKeystoreKey = define(securitySection, "ssl.keystore.key", password, "",
		"The private key as PEM text, in place of a file.", perListener)
	SSLKeystoreCertificateChain = define(securitySection, "ssl.keystore.certificate.chain", password, "",
		"The certificates for that key, as PEM text.", perListener)
	SSLTruststoreLocation = define(securitySection, "ssl.truststore.location", text, "",
		"The file with the authorities that vouch for clients and other nodes. It is read again when it changes. Without one, nodes that are dialled are checked against the system's.", perListener)
	SSLTruststoreType = define(securitySection, "ssl.truststore.type", storeType, "JKS",
		"Only checked: a file's content tells its format.", perListener)
	SSLTruststorePassword = define(securitySection, "ssl.truststore.password", password, "",
		"The password of a trust store in JKS or PKCS#12.", perListener)
	SSLTruststoreCertificates = define(securitySection, "ssl.truststore.certificates", password, "",
		"The authorities as PEM text, in place of a file.", perListener)
	SSLClientAuth = define(securitySection, "ssl.client.auth", clientAuth, "none",
		"Whether clients show a certificate. As in Kafka, a `SASL_SSL` listener heeds only its own prefixed value.", perListener)
	SSLPrincipalMappingRules = define(securitySection, "ssl.principal.mapping.rules", convert(text, auth.ParseMappingRules), "DEFAULT",
		"How a certificate's subject becomes a user's name.", perListener)
	SSLEndpointIdentificationAlgorithm = define(securitySection, "ssl.endpoint.identification.algorithm", orEmpty(upperCased(oneOf("HTTPS"))), "https",
		"Empty lets the certificate of a node that is dialled name any host.", perListener)
	SSLEnabledProtocols = define(securitySection, "ssl.enabled.protocols", tlsVersions, "TLSv1.2,TLSv1.3",
		"The versions of TLS. Older ones are never spoken.", perListener)
	SSLCipherSuites = define(securitySection, "ssl.cipher.suites", cipherSuites, "",
		"The cipher suites, by their standard names. Any one of TLS 1.3 turns on all three. Weak and unknown ones are left out.",
		perListener, emptyByDefault)

	SASLEnabledMechanisms = define(securitySection, "sasl.enabled.mechanisms", mechanisms, "",
		"How clients of a SASL listener may log in. Kafka's default, `GSSAPI`, is not implemented, and is accepted only where no listener would use it.", perListener)
	SASLJAASConfig = define(securitySection, "sasl.jaas.config", password, "",
		"Who this node is to other nodes, and the users of `PLAIN`. Usually given as `listener.name.NAME.MECHANISM.sasl.jaas.config`.", perListener)
	ConnectionsMaxReauth = define(securitySection, "connections.max.reauth.ms", millis(longFrom(0)), "0",
		"How long a SASL login lasts before the client must repeat it, or 0 for ever. It can also take a mechanism's prefix.", perListener)
	ConnectionFailedAuthenticationDelay = define(securitySection, "connection.failed.authentication.delay.ms", millis(intFrom(0)), "100",
		"How long a client waits to hear that its login failed.")
	SecurityInterBrokerProtocol = define(securitySection, "security.inter.broker.protocol", securityProtocol, "PLAINTEXT",
		"If set, it picks the listener at which brokers reach each other, in place of `inter.broker.listener.name`.")
	SASLMechanismInterBrokerProtocol = define(securitySection, "sasl.mechanism.inter.broker.protocol", mechanism, "",
		"How a broker logs in to other brokers. Unset, it is the listener's first mechanism.")
	SASLMechanismControllerProtocol = define(securitySection, "sasl.mechanism.controller.protocol", mechanism, "",
		"How a node logs in to controllers. Unset, it is the listener's first mechanism.")
	TarnScramInitialUsers = define(securitySection, "tarn.scram.initial.users", password, "",
		"SCRAM users to create, as in `SCRAM-SHA-512=[name=admin,password=secret]`. Each name is created once in a cluster's life; `kafka-configs` manages it from then on.")
)

var (
	storeType        = upperCased(oneOf("JKS", "PKCS12", "PEM"))
	securityProtocol = upperCased(oneOf(string(auth.Plaintext), string(auth.SSL), string(auth.SASLPlaintext), string(auth.SASLSSL)))

	clientAuth = format[tls.ClientAuthType]{kmsg.ConfigTypeString, "one of none, requested, required", func(text string) (tls.ClientAuthType, error) {
		choice, known := map[string]tls.ClientAuthType{
			"none": tls.NoClientCert, "requested": auth.ClientAuthRequested, "required": auth.ClientAuthRequired,
		}[strings.ToLower(text)]
		if !known {
			return 0, errors.New("must be one of none, requested, required")
		}
		return choice, nil
	}}

	mechanism = format[auth.Mechanism]{kmsg.ConfigTypeString, "one of " + mechanismNames + ", or empty", func(text string) (auth.Mechanism, error) {
		m := auth.Mechanism(strings.ToUpper(text))
		if !m.Known() && m != "" && m != gssapi {
			return "", errUnknownMechanism
		}
		return m, nil
	}}

	mechanisms = format[[]auth.Mechanism]{kmsg.ConfigTypeList, "any of " + mechanismNames, func(text string) (all []auth.Mechanism, err error) {
		for _, name := range splitList(text) {
			m, err := mechanism.parse(name)
			if err != nil {
				return nil, err
			}
			if m != "" && !slices.Contains(all, m) {
				all = append(all, m)
			}
		}
		return all, nil
	}}

	tlsVersions = convert(list, func(names []string) (versions []uint16, err error) {
		for _, name := range names {
			if version, spoken := map[string]uint16{"TLSV1.2": tls.VersionTLS12, "TLSV1.3": tls.VersionTLS13}[strings.ToUpper(name)]; spoken {
				versions = append(versions, version)
			}
		}
		if len(versions) == 0 && len(names) > 0 {
			return nil, errors.New("must list TLSv1.2 or TLSv1.3")
		}
		return versions, nil
	})

	cipherSuites = convert(list, func(names []string) ([]*tls.CipherSuite, error) {
		suites := slices.DeleteFunc(tls.CipherSuites(), func(suite *tls.CipherSuite) bool { return !slices.Contains(names, suite.Name) })
		if len(suites) == 0 && len(names) > 0 {
			return nil, errors.New("must list a suite that Tarn has, such as TLS_AES_256_GCM_SHA384 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384")
		}
		return suites, nil
	})
)

const mechanismNames = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER"

// gssapi is Kafka's default, which many files spell out. It is refused only where it would be used.
const gssapi auth.Mechanism = "GSSAPI"

var errUnknownMechanism = errors.New("only the SASL mechanisms " + mechanismNames + " are implemented")
