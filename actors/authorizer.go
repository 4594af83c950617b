package actors

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
)

// authorizer is what a node needs, besides the ACLs in its metadata, to judge clients.
type authorizer struct {
	policy *acl.Policy // Nil unless authorizer.class.name names the authorizer.
	// standby applies ACLs that the cluster has although this node's settings leave that key out, so
	// that one forgotten line does not open every topic. It is nil if the key is set, even to nothing.
	standby *acl.Policy

	log     zerolog.Logger
	denials *prometheus.CounterVec
}

func newAuthorizer(config Config) authorizer {
	return authorizer{
		policy: config.Settings.ACLPolicy(), standby: config.Settings.StandbyACLPolicy(),
		log: config.Log.Sample(&zerolog.BurstSampler{Burst: 20, Period: 10 * time.Second}),
		denials: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_authorization_denials_total", Help: "Operations that ACLs have refused.",
		}, []string{"resource_type", "operation"}),
	}
}

// checkAuthorizer keeps a broker from starting if its settings do not say what to make of the ACLs.
func (s *System) checkAuthorizer() error {
	if !s.node.Broker || s.authorizer.standby == nil || !usesACLs(s.state.Image()) {
		return nil
	}
	return fmt.Errorf("the cluster uses ACLs, but %[1]s is not set: write %[1]s=%[2]s with the other nodes' %[3]s, "+
		"or %[1]s= with no value to ignore the ACLs and let every client of this broker do everything",
		settings.AuthorizerClassName.Name(), settings.StandardAuthorizer, settings.SuperUsers.Name())
}

// usesACLs reports whether a cluster has ACLs, or a node that last ran with them on. Without a single
// ACL, such a node serves only super users.
func usesACLs(image *metadata.Image) bool {
	for _, defaults := range image.Defaults {
		if defaults.Settings[settings.AuthorizerClassName.Name()] != "" {
			return true
		}
	}
	return len(image.ACLs) > 0
}

// HasAuthorizer reports whether this node's settings turn ACLs on.
func (s *System) HasAuthorizer() bool { return s.authorizer.policy != nil }

// AppliesACLs reports whether clients are judged by the ACLs at present.
func (s *System) AppliesACLs() bool { return s.authorizer.policyFor(s.state.Image().ACLs) != nil }

// policyFor returns how the cluster's ACLs are applied, or nil if they are not.
func (a *authorizer) policyFor(acls acl.Set) *acl.Policy {
	if a.policy == nil && len(acls) > 0 {
		return a.standby
	}
	return a.policy
}

// Allows reports whether a client may do an operation, by the ACLs that this node has applied. It
// takes no lock, and works from the moment that the quorum is opened. Use it to filter a listing or
// to try one of several permissions, and Authorize for what a client has asked for.
func (s *System) Allows(client acl.Client, operation acl.Operation, resource acl.Resource) bool {
	if !s.HasAuthorizer() && operation == acl.ClusterAction { // Even so, only nodes act as replicas.
		return s.isNode(s.interBroker, client.Principal)
	}
	acls := s.state.Image().ACLs
	return s.authorizer.policyFor(acls).Allows(acls, client, operation, resource)
}

// AllowsSome reports whether a client may do an operation on at least one resource of a type.
func (s *System) AllowsSome(client acl.Client, operation acl.Operation, of kmsg.ACLResourceType) bool {
	acls := s.state.Image().ACLs
	return s.authorizer.policyFor(acls).AllowsSome(acls, client, operation, of)
}

// Authorize is Allows, but logs and counts a denial, and returns it as Kafka's error for the resource.
func (s *System) Authorize(client acl.Client, operation acl.Operation, resource acl.Resource) error {
	if s.Allows(client, operation, resource) {
		return nil
	}
	s.authorizer.denials.WithLabelValues(strings.ToLower(resource.Type.String()), strings.ToLower(operation.String())).Inc()
	if event := s.authorizer.log.Warn(); event.Enabled() {
		event.Str("principal", client.Principal).Stringer("host", client.Host).Stringer("operation", operation).
			Str("resource", fmt.Sprintf("%s:%.250s", resource.Type, resource.Name)).Msg(s.authorizer.cause(operation))
	}
	return resource.Denial()
}

func (a authorizer) cause(operation acl.Operation) string {
	switch {
	case a.policy != nil:
		return "denied by the ACLs"
	case operation == acl.ClusterAction:
		return "denied: only nodes and super users act as nodes or set their passwords, so list them in super.users"
	}
	return "denied by the cluster's ACLs, although this node lacks authorizer.class.name: give it the others' settings"
}
