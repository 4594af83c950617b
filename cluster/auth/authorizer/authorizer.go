// Package authorizer decides what a client may do, by the node's settings and the cluster's ACLs, and who
// counts as another node.
package authorizer

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Authorizer is one node's judge of clients. It is safe for concurrent use.
type Authorizer struct {
	// Guard is the node's TLS and SASL, and InterBroker its part for the listener between brokers.
	Guard       *auth.Guard
	InterBroker *auth.Listener
	// ClientLog is for lines that clients can cause at will, and drops some if there are many.
	ClientLog zerolog.Logger

	values *settings.Values
	image  func() *metadata.Image
	policy *acl.Policy // Nil unless authorizer.class.name names the authorizer.
	// standby applies ACLs that the cluster has although this node's settings leave that key out, so
	// that one forgotten line does not open every topic. It is nil if the key is set, even to nothing.
	standby *acl.Policy

	log     zerolog.Logger
	denials *prometheus.CounterVec
}

// New returns the authorizer of a node. image returns the metadata as the node has applied it.
func New(
	values *settings.Values, guard *auth.Guard, image func() *metadata.Image, log zerolog.Logger, metrics prometheus.Registerer,
) *Authorizer {
	guard.Follow(func() auth.Users { return image().Users })
	return &Authorizer{
		Guard: guard, InterBroker: guard.Listener(guard.InterBroker),
		values: values, image: image, policy: values.ACLPolicy(), standby: values.StandbyACLPolicy(),
		log: log, ClientLog: log.Sample(&zerolog.BurstSampler{Burst: 20, Period: 10 * time.Second}),
		denials: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_authorization_denials_total", Help: "Operations that ACLs have refused.",
		}, []string{"resource_type", "operation"}),
	}
}

// Policy returns how the node's settings apply ACLs, or nil if they do not turn them on.
func (a *Authorizer) Policy() *acl.Policy { return a.policy }

// CheckSettings keeps a broker from starting if its settings do not say what to make of the ACLs.
func (a *Authorizer) CheckSettings() error {
	if !a.values.Node().Broker || a.standby == nil || !usesACLs(a.image()) {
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

// Enabled reports whether this node's settings turn ACLs on.
func (a *Authorizer) Enabled() bool { return a.policy != nil }

// AppliesACLs reports whether clients are judged by the ACLs at present.
func (a *Authorizer) AppliesACLs() bool { return a.policyFor(a.image().ACLs) != nil }

// policyFor returns how the cluster's ACLs are applied, or nil if they are not.
func (a *Authorizer) policyFor(acls acl.Set) *acl.Policy {
	if a.policy == nil && len(acls) > 0 {
		return a.standby
	}
	return a.policy
}

// Allows reports whether a client may do an operation, by the ACLs that this node has applied. It
// takes no lock, and works from the moment that the quorum is opened. Use it to filter a listing or
// to try one of several permissions, and Authorize for what a client has asked for.
func (a *Authorizer) Allows(client acl.Client, operation acl.Operation, resource acl.Resource) bool {
	if !a.Enabled() && operation == acl.ClusterAction { // Even so, only nodes act as replicas.
		return a.isNode(a.InterBroker, client.Principal)
	}
	acls := a.image().ACLs
	return a.policyFor(acls).Allows(acls, client, operation, resource)
}

// AllowsSome reports whether a client may do an operation on at least one resource of a type.
func (a *Authorizer) AllowsSome(client acl.Client, operation acl.Operation, of kmsg.ACLResourceType) bool {
	acls := a.image().ACLs
	return a.policyFor(acls).AllowsSome(acls, client, operation, of)
}

// Authorize is Allows, but logs and counts a denial, and returns it as Kafka's error for the resource.
func (a *Authorizer) Authorize(client acl.Client, operation acl.Operation, resource acl.Resource) error {
	if a.Allows(client, operation, resource) {
		return nil
	}
	a.denials.WithLabelValues(strings.ToLower(resource.Type.String()), strings.ToLower(operation.String())).Inc()
	if event := a.ClientLog.Warn(); event.Enabled() {
		event.Str("principal", client.Principal).Stringer("host", client.Host).Stringer("operation", operation).
			Str("resource", fmt.Sprintf("%s:%.250s", resource.Type, resource.Name)).Msg(a.cause(operation))
	}
	return resource.Denial()
}

func (a *Authorizer) cause(operation acl.Operation) string {
	switch {
	case a.policy != nil:
		return "denied by the ACLs"
	case operation == acl.ClusterAction:
		return "denied: only nodes and super users act as nodes or set their passwords, so list them in super.users"
	}
	return "denied by the cluster's ACLs, although this node lacks authorizer.class.name: give it the others' settings"
}
