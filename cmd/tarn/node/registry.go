package node

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	api "github.com/tarnlog/tarn/protocol/registry"
)

var errNoRegistry = errors.New("this node serves no schema registry: ask a broker")

func (n *Node) registryRoutes() http.Handler {
	return api.Handler(api.Config{
		Metrics: api.NewMetrics(n.metrics, n.registrySize),
		Registrar: func() (*registrar.Registrar, error) {
			// A controller has no object store, so it could not make a new schema safe.
			if !n.values.Node().Broker {
				return nil, errNoRegistry
			}
			system, err := n.servingSystem()
			if err != nil {
				return nil, err
			}
			return system.Registrar, nil
		},
	})
}

func (n *Node) registrySize() registry.Size {
	system, err := n.servingSystem()
	if err != nil {
		return registry.Size{}
	}
	return system.Registrar.Known().Size()
}

// RegistryURL returns where clients find the node's schema registry, or "" if HTTP is off. If HTTP listens on
// every address, the URL names the given host, unless that is empty.
func (n *Node) RegistryURL(host string) string {
	if advertised := settings.TarnSchemaRegistryAdvertisedURL.Of(n.values); advertised != "" {
		return strings.TrimRight(advertised, "/")
	}
	bound, port, err := net.SplitHostPort(n.HTTPAddr())
	if err != nil {
		return ""
	}
	if host == "" || !net.ParseIP(bound).IsUnspecified() {
		return n.URL() + api.Root
	}
	scheme, _, _ := strings.Cut(n.URL(), "://")
	return scheme + "://" + net.JoinHostPort(host, port) + api.Root
}

// schemaRegistry returns the client with which tables and the console fetch schemas. It makes no request.
func (n *Node) schemaRegistry() (*schemas.Registry, error) {
	v := n.values
	config := schemas.Config{
		URL:      settings.TarnSchemaRegistryURL.Of(v),
		User:     settings.TarnSchemaRegistryUser.Of(v),
		Password: settings.TarnSchemaRegistryPassword.Of(v),
		Timeout:  settings.TarnSchemaRegistryTimeout.Of(v),
		SkipIDs:  settings.TarnSchemaRegistrySkipIDs.Of(v),
	}
	if config.URL == "" {
		// Tables begin before the node serves, but after it has its registrar.
		own := func() (*registrar.Registrar, error) { return n.system.Registrar, nil }
		config.URL, config.Transport = api.DirectURL, api.Direct{Routes: api.Handler(api.Config{Registrar: own})}
		config.Permit = n.permitSchema
	} else if trust := v.RegistryTrust(); trust.IsSet() {
		authorities, err := trust.Authorities()
		if err != nil {
			return nil, err
		}
		config.Authorities = authorities
	}
	return schemas.NewRegistry(config), nil
}

// permitSchema keeps a topic's table from showing the fields of another topic's schema, which its owner could
// otherwise learn by writing a record with that id.
func (n *Node) permitSchema(topic string, id schemas.ID) error {
	state := n.system.Registrar.Known()
	isOpen := func(id registry.ID) bool { return state.IsOpenTo(topic, id) }
	if !n.system.Authorizer.AppliesACLs() || slices.ContainsFunc(state.IDsNamed(id.String()), isOpen) {
		return nil
	}
	return fmt.Errorf("it is under other topics' ACLs until it is also registered under %[1]s-value or %[1]s-key", topic)
}
