package settings

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/auth"
)

// Security returns how the node secures what it binds and dials. It reads no file, and does not fail
// for Values that Load returned.
func (v *Values) Security() (auth.Config, error) {
	config := auth.Config{
		Listeners: map[string]auth.ListenerConfig{}, InterBroker: v.node.InterBrokerListener,
		FailureDelay: ConnectionFailedAuthenticationDelay.Of(v),
	}
	protocols, err := protocolsOf(v)
	faults := []error{err}
	if config.InitialUsers, err = auth.ParseInitialUsers(TarnScramInitialUsers.Of(v)); err != nil {
		faults = append(faults, fmt.Errorf("%s %w", TarnScramInitialUsers.Name(), err))
	}
	for _, l := range v.node.Listeners {
		served, err := v.scopeOf(l.Name).served(protocols[l.Name])
		served.Quorum = l.Controller
		config.Listeners[l.Name], faults = served, append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return config, err
	}

	if names := ControllerListenerNames.Of(v); len(names) > 0 {
		config.Controller = strings.ToUpper(names[0])
	}
	for i, name := range []string{config.InterBroker, config.Controller} {
		if name == "" {
			continue
		}
		s, key := v.scopeOf(name), []*Key[auth.Mechanism]{SASLMechanismInterBrokerProtocol, SASLMechanismControllerProtocol}[i]
		l, bound := config.Listeners[name]
		if !bound {
			if l.Protocol, l.Quorum = protocols[name], true; l.Protocol.HasTLS() {
				l.TLS, err = s.tls(l.Protocol)
				faults = append(faults, err)
			}
			l.Names = read(s, SSLPrincipalMappingRules)
		}
		if l.Protocol.HasSASL() {
			l.Login, err = s.nodeLogin(key, bound)
			faults = append(faults, err)
		}
		config.Listeners[name] = l
	}
	return config, errors.Join(faults...)
}

func checkSecurity(v *Values) error {
	config, err := v.Security()
	if err != nil {
		return err
	}
	return errors.Join(checkListenerOwners(v, config), checkQuorumIsClosed(v, config), checkHTTP(v))
}

// scope is the settings as one listener, or a client, sees them. Their values have been checked.
type scope struct {
	given    map[string]string
	listener string
	prefixes []string // The strongest first.
}

func (v *Values) scopeOf(listener string) scope {
	s := scope{given: map[string]string{}, listener: listener, prefixes: []string{listenerPrefix + strings.ToLower(listener) + ".", ""}}
	for _, name := range sortedKeys(v.static) { // Lower case comes later, and wins.
		s.given[strings.ToLower(name)] = v.static[name]
	}
	return s
}

func (s scope) with(mechanism auth.Mechanism) scope {
	if s.listener != "" {
		s.prefixes = slices.Concat([]string{s.prefixes[0] + strings.ToLower(string(mechanism)) + "."}, s.prefixes)
	}
	return s
}

// nameOf returns the name under which a key is set, or else its bare name.
func (s scope) nameOf(bare string) string {
	for _, prefix := range s.prefixes {
		if _, set := s.given[prefix+bare]; set {
			return prefix + bare
		}
	}
	return bare
}

func read[T any](s scope, key *Key[T]) (value T) {
	text, set := s.given[s.nameOf(key.Name())]
	if fallback := key.entry.fallback; !set && fallback != nil {
		text = *fallback
	}
	parsed, _ := key.entry.syntax.parse(text)
	value, _ = parsed.(T)
	return value
}

// served returns the settings of a listener that the node binds.
func (s scope) served(protocol auth.Protocol) (l auth.ListenerConfig, err error) {
	if l.Protocol = protocol; protocol.HasTLS() {
		l.Names = read(s, SSLPrincipalMappingRules)
		if l.TLS, err = s.serverTLS(protocol); err != nil {
			return l, err
		}
	}
	if !protocol.HasSASL() {
		return l, nil
	}
	if l.Mechanisms = read(s, SASLEnabledMechanisms); len(l.Mechanisms) == 0 {
		return l, fmt.Errorf("sasl.enabled.mechanisms must list some of %s, since listener %s is %s", mechanismNames, s.listener, protocol)
	}
	l.SessionLifetime = map[auth.Mechanism]time.Duration{}
	for _, m := range l.Mechanisms {
		if err := s.enable(m, &l); err != nil {
			return l, err
		}
	}
	return l, nil
}

// enable fills in what a listener needs for one of its mechanisms.
func (s scope) enable(m auth.Mechanism, l *auth.ListenerConfig) error {
	if !m.Known() {
		return fmt.Errorf("%s has %s for listener %s, but %w", s.nameOf(SASLEnabledMechanisms.Name()), m, s.listener, errUnknownMechanism)
	}
	if err := s.with(m).checkHandler(SASLServerHandler); err != nil {
		return err
	}
	l.SessionLifetime[m] = read(s.with(m), ConnectionsMaxReauth)
	jaas, err := s.jaas(m)
	switch {
	case err != nil:
	case m == auth.OAuthBearer:
		l.Tokens, err = s.tokenRules(jaas)
	case m == auth.Plain && len(jaas.Users) == 0:
		err = fmt.Errorf(`%s must name users, as user_NAME="password", since listener %s takes PLAIN`, s.jaasKey(m), s.listener)
	case m == auth.Plain:
		l.PlainUsers = jaas.Users
	}
	return err
}

func (s scope) serverTLS(protocol auth.Protocol) (auth.TLSConfig, error) {
	config, err := s.tls(protocol)
	switch {
	case err != nil:
	case !config.Keys.IsSet():
		err = fmt.Errorf("ssl.keystore.location or ssl.keystore.key must be set, since listener %s has TLS", s.listener)
	case config.ClientAuth != tls.NoClientCert && !config.Trust.IsSet():
		err = fmt.Errorf("ssl.truststore.location or ssl.truststore.certificates must be set, since listener %s asks for certificates: "+
			"without, it would admit those of any public authority", s.listener)
	}
	return config, err
}

func (s scope) tls(protocol auth.Protocol) (config auth.TLSConfig, err error) {
	config.AnyHost = read(s, SSLEndpointIdentificationAlgorithm) == ""
	if protocol == auth.SSL || s.nameOf(SSLClientAuth.Name()) != SSLClientAuth.Name() {
		config.ClientAuth = read(s, SSLClientAuth)
	}
	if (read(s, SSLKeystoreKey) == "") != (read(s, SSLKeystoreCertificateChain) == "") {
		return config, errors.New("ssl.keystore.key and ssl.keystore.certificate.chain must be set together")
	}
	if config.Keys, err = s.store(SSLKeystoreLocation, SSLKeystoreKey, SSLKeystorePassword); err != nil {
		return config, err
	}
	if config.Keys.KeyPassword = read(s, SSLKeyPassword); config.Keys.Text != "" {
		config.Keys.Text += "\n" + read(s, SSLKeystoreCertificateChain)
	}
	if config.Trust, err = s.store(SSLTruststoreLocation, SSLTruststoreCertificates, SSLTruststorePassword); err != nil {
		return config, err
	}

	versions, suites := read(s, SSLEnabledProtocols), read(s, SSLCipherSuites)
	if len(versions) == 0 {
		versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	if len(suites) > 0 {
		versions = slices.DeleteFunc(versions, func(version uint16) bool {
			return !slices.ContainsFunc(suites, func(suite *tls.CipherSuite) bool { return slices.Contains(suite.SupportedVersions, version) })
		})
	}
	if len(versions) == 0 {
		return config, errors.New("none of ssl.cipher.suites belongs to one of ssl.enabled.protocols")
	}
	config.MinVersion, config.MaxVersion = slices.Min(versions), slices.Max(versions)
	for _, suite := range suites {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	return config, nil
}

func (s scope) store(location, inline, password *Key[string]) (auth.Store, error) {
	store := auth.Store{Key: s.nameOf(location.Name()), Location: read(s, location), Text: read(s, inline), Password: read(s, password)}
	switch {
	case store.Text != "" && store.Location != "":
		return store, fmt.Errorf("only one of %s and %s may be set", store.Key, s.nameOf(inline.Name()))
	case store.Text != "":
		store.Key = s.nameOf(inline.Name())
	case strings.Contains(store.Location, "-----BEGIN"): // It must not reach a message as a file's name.
		return store, fmt.Errorf("%s must name a file: PEM text goes in %s", store.Key, inline.Name())
	}
	return store, nil
}

func (s scope) jaasKey(m auth.Mechanism) string { return s.with(m).prefixes[0] + SASLJAASConfig.Name() }

// jaas returns what sasl.jaas.config says for a mechanism, which may be nothing.
func (s scope) jaas(m auth.Mechanism) (auth.JAAS, error) {
	name := s.with(m).nameOf(SASLJAASConfig.Name())
	if s.given[name] == "" {
		return auth.JAAS{}, nil
	}
	jaas, err := auth.ParseJAAS(s.given[name])
	if err != nil {
		return jaas, fmt.Errorf("%s %w", name, err)
	}
	return jaas, nil
}

func (s scope) login(m auth.Mechanism) (auth.Login, error) {
	if err := s.with(m).checkHandler(SASLLoginHandler); err != nil {
		return auth.Login{}, err
	}
	jaas, err := s.jaas(m)
	if err == nil && m == auth.OAuthBearer {
		return s.tokenLogin(jaas)
	}
	if err == nil && (jaas.User == "" || jaas.Password == "") {
		err = fmt.Errorf("%s must give the username and password to log in with", s.jaasKey(m))
	}
	return auth.Login{Mechanism: m, User: jaas.User, Password: jaas.Password}, err
}

// nodeLogin returns who the node is when it dials this listener on another.
func (s scope) nodeLogin(key *Key[auth.Mechanism], bound bool) (auth.Login, error) {
	enabled := read(s, SASLEnabledMechanisms)
	m := cmp.Or(read(s, key), cmp.Or(enabled...))
	switch {
	case m == "":
		return auth.Login{}, fmt.Errorf("%s must be set, since nodes dial listener %s, which has SASL", key.Name(), s.listener)
	case !m.Known():
		return auth.Login{}, fmt.Errorf("%s is %s for listener %s, but %w", key.Name(), m, s.listener, errUnknownMechanism)
	case bound && !slices.Contains(enabled, m):
		return auth.Login{}, fmt.Errorf("%s is %s, which is not one of sasl.enabled.mechanisms for listener %s", key.Name(), m, s.listener)
	}
	login, err := s.login(m)
	if err != nil {
		err = fmt.Errorf("%w, since nodes dial listener %s", err, s.listener)
	}
	return login, err
}
