package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/admin"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/web"
	"github.com/tarnlog/tarn/protocol/web/access"
	"github.com/tarnlog/tarn/protocol/web/api"
	"github.com/tarnlog/tarn/quota"
)

// tokenKeyTimeout is how long a request for a cluster's first token waits for the quorum.
const tokenKeyTimeout = 10 * time.Second

func (n *Node) serveHTTP() (err error) {
	if n.ports.http == nil {
		return nil
	}
	v, log := n.values, n.options.Log.With().Str("listener", settings.HTTPListener).Logger()
	port := web.Port{Listener: n.ports.http, MaxConnections: int(settings.TarnHTTPMaxConnections.Of(v)), Log: log}
	if !settings.TarnHTTPMaxConnections.IsSet(v) {
		port.MaxConnections = min(port.MaxConnections, quota.ProcessDescriptors().HTTP)
	}
	if n.httpSecurity, err = v.HTTPSecurity(); err != nil {
		return err
	}
	if config := n.httpSecurity.TLS; config != nil {
		certificates, err := auth.LoadCertificates(*config, log)
		if err != nil {
			return fmt.Errorf("HTTP (tarn.http.tls): %w", err)
		}
		port.TLS = certificates.Server()
	}
	switch at, _ := n.ports.http.Addr().(*net.TCPAddr); {
	case at == nil || at.IP.IsLoopback():
	case n.httpSecurity.Authenticates && n.httpSecurity.NeedsTLS:
		log.Warn().Msg("beyond loopback, HTTP takes no passwords or tokens: they need tarn.http.tls=true")
	case n.httpSecurity.Authenticates && port.TLS == nil:
		log.Warn().Msg("HTTP takes passwords and tokens in the clear, since tarn.http.tls is false")
	case !n.httpSecurity.Authenticates && !settings.TarnHTTPAllowAnonymous.Of(v):
		log.Warn().Msg("beyond loopback, HTTP serves only /livez, /readyz and /metrics: the rest takes authentication, or tarn.http.allow.anonymous=true")
	}
	apiConfig, err := n.apiConfig()
	if err != nil {
		return err
	}
	n.http = web.Serve(port, web.Handler(web.Config{
		Ready: n.ready, Digest: n.digest, Survey: n.survey, Metrics: n.metrics, TopicName: n.topicName,
		Gate: n.gate(), API: api.Handler(apiConfig), Catalog: n.catalogRoutes(), Registry: n.registryRoutes(),
		Pprof: settings.TarnHTTPPprof.Of(v),
	}))
	return nil
}

func (n *Node) servingSystem() (*actors.System, error) {
	if !n.serving.Load() {
		return nil, errNotServing
	}
	return n.system, nil
}

func (n *Node) topicName(id string) string {
	system, err := n.servingSystem()
	if err != nil {
		return ""
	}
	var key metadata.TopicID
	decoded, _ := base64.RawURLEncoding.DecodeString(id) // What is no id finds no topic.
	copy(key[:], decoded)
	if topic := system.View().StoredTopic(key); topic != nil {
		return topic.Name
	}
	return ""
}

func (n *Node) gate() *access.Gate {
	v := n.values
	hostname, _ := os.Hostname() // Without one, there is one name fewer.
	bound, _, _ := net.SplitHostPort(settings.TarnHTTPListen.Of(v))
	config := access.Config{
		Serving:       func() error { _, err := n.servingSystem(); return err },
		Authenticates: n.httpSecurity.Authenticates, AllowAnonymous: settings.TarnHTTPAllowAnonymous.Of(v),
		NeedsTLS: n.httpSecurity.NeedsTLS,
		Hosts:    append([]string{hostname, bound}, settings.TarnHTTPHosts.Of(v)...),
		Password: func(user, password string) (string, bool) {
			return n.system.Authorizer.Guard.CheckPassword(user, password)
		},
		ProviderToken: func(token string) (string, error) { return n.system.Authorizer.Guard.CheckToken(token) },
		Certificate: func(state tls.ConnectionState) (string, error) {
			return n.httpSecurity.Names.PrincipalOf(state.PeerCertificates[0])
		},
		TokenKey: func(ctx context.Context, mayMake bool) ([]byte, error) {
			ctx, cancel := context.WithTimeout(ctx, tokenKeyTimeout)
			defer cancel()
			return admin.TokenKey(ctx, n.system.Node, mayMake)
		},
		TokenLifetime: settings.TarnHTTPTokenLifetime.Of(v), Now: time.Now, Log: n.options.Log,
	}
	for _, advertised := range []string{settings.TarnIcebergAdvertisedURI.Of(v), settings.TarnSchemaRegistryAdvertisedURL.Of(v)} {
		if root, err := url.Parse(advertised); err == nil && root.Host != "" {
			config.Hosts = append(config.Hosts, root.Hostname())
		}
	}
	for _, endpoint := range n.ports.endpoints {
		config.Hosts = append(config.Hosts, endpoint.Host)
	}
	config.Authorizer = func(client acl.Client, operation acl.Operation, resource acl.Resource) bool {
		return n.system.Authorizer.Allows(client, operation, resource)
	}
	if v.ACLPolicy() == nil {
		config.ACLsApply = func() bool { return n.serving.Load() && n.system.Authorizer.AppliesACLs() }
	}
	return access.NewGate(config)
}

func (n *Node) apiConfig() (config api.Config, err error) {
	config.System = n.servingSystem
	if len(n.ports.endpoints) > 0 {
		n.courier.Dial = n.dialBroker
		config.Ask = func(ctx context.Context, broker metadata.NodeID, request kmsg.Request) (kmsg.Response, error) {
			node := n.system.View().Nodes[broker]
			if node == nil || len(node.Endpoints) == 0 {
				return nil, fmt.Errorf("broker %d is not registered", broker)
			}
			return n.courier.Ask(ctx, node.Endpoints[0].Address(), request)
		}
		config.Registry, err = n.schemaRegistry()
	}
	return config, err
}

// dialBroker reaches this broker itself where it is bound, as a lone one in a container may advertise an
// address that works only outside. With TLS it cannot, as the certificate must fit the name.
func (n *Node) dialBroker(ctx context.Context, address string) (net.Conn, error) {
	own := n.ports.endpoints[0]
	listener := n.system.Authorizer.Guard.Listener(own.Listener)
	if address == own.Address() && !listener.Protocol.HasTLS() {
		address = n.ports.kafka[0].Addr().String()
	}
	return listener.DialBroker(ctx, address)
}

// URL returns the root of the HTTP routes, or "" if they are off. It names the host of tarn.http.listen
// as written, which is what a certificate must fit. If they listen on every address, it names the host
// that Kafka's clients are given.
func (n *Node) URL() string {
	host, port, err := net.SplitHostPort(n.HTTPAddr())
	if err != nil {
		return ""
	}
	if net.ParseIP(host).IsUnspecified() {
		host, _, _ = net.SplitHostPort(n.Addr())
	} else {
		host, _, _ = net.SplitHostPort(settings.TarnHTTPListen.Of(n.values))
	}
	scheme := "http://"
	if n.httpSecurity.TLS != nil {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(cmp.Or(host, "localhost"), port)
}
