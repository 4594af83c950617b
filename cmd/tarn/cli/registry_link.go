package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/oauth"
	"github.com/tarnlog/tarn/cluster/registrystate"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
)

// registryTimeout bounds one request to a schema registry.
const registryTimeout = 30 * time.Second

// The keys of a client's file that concern the registry. They are those of Confluent's clients.
const (
	registryKeyPrefix    = "schema.registry."
	credentialsSourceKey = "basic.auth.credentials.source"
	userInfoKey          = "basic.auth.user.info"
)

func isRegistryKey(key string) bool {
	name := strings.TrimPrefix(key, registryKeyPrefix)
	isTLS := strings.HasPrefix(key, registryKeyPrefix+"ssl.")
	return key == registryURLKey || name == credentialsSourceKey || name == userInfoKey || isTLS
}

// registryLink is the way to one schema registry. As an http.RoundTripper it adds the credentials.
type registryLink struct {
	urls           []string // They stand in for each other, and hold no password.
	user, password string
	tokens         *oauth.Source // Used where there is no user.
	clusterID      string        // Set if the registry must be that cluster's own.
	transport      *http.Transport
}

// linkTo prepares for a registry whose URLs the user has given. The login for the brokers goes there only if
// the client's file says so.
func linkTo(urls string, properties map[string]string) (*registryLink, error) {
	link := &registryLink{transport: &http.Transport{Proxy: http.ProxyFromEnvironment}}
	for text := range strings.SplitSeq(urls, ",") {
		root, err := url.Parse(strings.TrimSpace(text))
		if err != nil || (root.Scheme != "http" && root.Scheme != "https") || root.Host == "" {
			return nil, errors.New("a schema registry's URL must begin with http:// or https:// and a host")
		}
		if root.User != nil {
			link.user = root.User.Username()
			link.password, _ = root.User.Password()
			root.User = nil
		}
		link.urls = append(link.urls, strings.TrimRight(root.String(), "/"))
	}
	own := map[string]string{}
	for key, value := range properties {
		if name, prefixed := strings.CutPrefix(key, registryKeyPrefix); prefixed && strings.HasPrefix(name, "ssl.") {
			own[name] = value
		}
	}
	if len(own) > 0 {
		own["security.protocol"] = "SSL"
		security, err := settings.ClientSecurity(own)
		if err == nil {
			err = link.trust(security.TLS)
		}
		if err != nil {
			return nil, fmt.Errorf("%sssl.*: %w", registryKeyPrefix, err)
		}
	}
	return link, link.logIn(properties)
}

// logIn follows the basic.auth.* keys.
func (l *registryLink) logIn(properties map[string]string) error {
	valueOf := func(key string) string {
		if value, set := properties[key]; set {
			return strings.TrimSpace(value)
		}
		return strings.TrimSpace(properties[registryKeyPrefix+key])
	}
	switch source := strings.ToUpper(valueOf(credentialsSourceKey)); source {
	case "SASL_INHERIT":
		kafka, err := settings.ClientSecurity(properties)
		if err != nil {
			return err
		}
		return l.inherit(kafka)
	case "", "USER_INFO", "URL":
		if info := valueOf(userInfoKey); info != "" && l.user == "" {
			l.user, l.password, _ = strings.Cut(info, ":")
		}
		return nil
	default:
		return fmt.Errorf("%s is %q, and must be URL, USER_INFO or SASL_INHERIT", credentialsSourceKey, source)
	}
}

// inherit takes the login and the certificates for the brokers, where the link has none of its own.
func (l *registryLink) inherit(kafka auth.ListenerConfig) error {
	if l.user == "" {
		l.user, l.password, l.tokens = kafka.Login.User, kafka.Login.Password, kafka.Login.Tokens
	}
	if kafka.Protocol.HasTLS() && l.transport.DialTLSContext == nil {
		return l.trust(kafka.TLS)
	}
	return nil
}

func (l *registryLink) trust(config auth.TLSConfig) error {
	certificates, err := auth.LoadCertificates(config, zerolog.Nop())
	if err != nil {
		return err
	}
	l.transport.TLSClientConfig = certificates.Client("") // For a connection through a proxy.
	l.transport.DialTLSContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return certificates.Dial(ctx, address)
	}
	return nil
}

// RoundTrip sends a request. One that was redirected away from the registry goes without the credentials.
func (l *registryLink) RoundTrip(request *http.Request) (*http.Response, error) {
	origin := request.URL.Scheme + "://" + request.URL.Host + "/"
	if !slices.ContainsFunc(l.urls, func(root string) bool { return strings.HasPrefix(root+"/", origin) }) {
		return l.transport.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	if l.user != "" {
		request.SetBasicAuth(l.user, l.password)
	} else if l.tokens != nil {
		token, err := l.tokens.Token(request.Context())
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if l.clusterID != "" {
		request.Header.Set(registrystate.ClusterHeader, l.clusterID)
	}
	return l.transport.RoundTrip(request)
}

// client returns a client of the registry's whole API.
func (l *registryLink) client() *sr.Client {
	// It fails only without a URL or an HTTP client.
	client, _ := sr.NewClient(sr.URLs(l.urls...), sr.UserAgent("tarn"),
		sr.HTTPClient(&http.Client{Transport: l, Timeout: registryTimeout}))
	return client
}

// reader returns what fetches and caches the schemas of records.
func (l *registryLink) reader() *schemas.Registry {
	return schemas.NewRegistry(schemas.Config{URL: strings.Join(l.urls, ","), Transport: l, Timeout: registryTimeout})
}
