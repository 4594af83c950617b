package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/registrystate"
	"github.com/tarnlog/tarn/cluster/settings"
)

// registryURLKey is the key of a client's file that stands in for --registry-url, as in Confluent's clients.
const registryURLKey = "schema.registry.url"

var errOutsideRegistry = errors.New("the brokers use the registry in their tarn.schema.registry.url: name it with --registry-url")

// registryTarget holds the flag that says how to reach a schema registry.
type registryTarget struct{ url string }

func newRegistryTarget(cmd *cobra.Command) *registryTarget {
	r := &registryTarget{}
	cmd.PersistentFlags().StringVar(&r.url, "registry-url", "",
		"the schema registry's `URL`; by default, the one that is built into the bootstrap broker")
	return r
}

// open returns the registry whose ids the cluster's records carry: the one that the user names, or else
// the built-in one. It makes no request of the registry.
func (r *registryTarget) open(ctx context.Context, s *session) (*registryLink, error) {
	if named := r.named(s.properties); named != "" {
		return linkTo(named, s.properties)
	}
	link, outside, err := s.builtinRegistry(ctx)
	if outside {
		return nil, errOutsideRegistry
	}
	return link, err
}

// named returns the URL that the user has given, or "".
func (r *registryTarget) named(properties map[string]string) string {
	return cmp.Or(r.url, strings.TrimSpace(properties[registryURLKey]))
}

// builtinRegistry asks the bootstrap broker where its registry is, and whether it is set to use another.
func (s *session) builtinRegistry(ctx context.Context) (link *registryLink, outside bool, err error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.UnknownTags.Set(registrystate.AddressTag, nil)
	response, err := request.RequestWith(ctx, s.seed)
	if err != nil {
		return nil, false, fmt.Errorf("ask the broker for its schema registry: %w", err)
	}
	var address registrystate.Address
	response.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == registrystate.AddressTag {
			err = json.Unmarshal(value, &address)
		}
	})
	if err != nil {
		return nil, false, fmt.Errorf("read where the broker's schema registry is: %w", err)
	}
	if address.URL == "" {
		return nil, address.Outside, errors.New("the broker serves no schema registry: name one with --registry-url")
	}
	link, err = s.linkToBuiltin(address.URL, response)
	return link, address.Outside, err
}

// linkToBuiltin uses the login and the certificates with which the command reaches the brokers, unless the
// client's file has others for the registry.
func (s *session) linkToBuiltin(address string, cluster *kmsg.DescribeClusterResponse) (*registryLink, error) {
	link, err := linkTo(address, s.properties)
	if err != nil {
		return nil, err
	}
	link.clusterID = cluster.ClusterID
	root, _ := url.Parse(link.urls[0]) // linkTo has parsed it.
	isLocal := isLoopback(root.Hostname())
	if isLocal && !slices.ContainsFunc(cluster.Brokers, isOnThisMachine) {
		return nil, fmt.Errorf("the broker serves its schema registry at %s, on its own machine only: "+
			"set its tarn.http.listen, or give --registry-url", address)
	}
	kafka, err := settings.ClientSecurity(s.properties)
	if err != nil {
		return nil, err
	}
	alreadyInTheClear := !kafka.Login.Mechanism.IsScram() && !kafka.Protocol.HasTLS()
	if link.user == "" && kafka.Protocol.HasSASL() && root.Scheme == "http" && !isLocal && !alreadyInTheClear {
		return nil, fmt.Errorf("the schema registry at %s has no TLS, so your password or token would cross the network in the clear: "+
			"to send it all the same, set basic.auth.credentials.source=SASL_INHERIT in --command-config", address)
	}
	return link, link.inherit(kafka)
}

// isOnThisMachine reports whether a broker's address is one of this machine's.
func isOnThisMachine(broker kmsg.DescribeClusterResponseBroker) bool {
	// Only one's own address can be bound. The socket sends nothing.
	socket, err := net.ListenPacket("udp", net.JoinHostPort(broker.Host, "0"))
	if err != nil {
		return false
	}
	_ = socket.Close()
	return true
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
