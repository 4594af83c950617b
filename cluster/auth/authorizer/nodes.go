package authorizer

import (
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/quorum/peer"
	"github.com/tarnlog/tarn/cluster/settings"
)

// Door returns the checks on the links that other nodes open to this one's controller listener.
func (a *Authorizer) Door() peer.Door {
	name, listeners := a.Guard.Controller, a.values.Node().Listeners
	if at := slices.IndexFunc(listeners, func(l settings.Listener) bool { return l.Controller }); at >= 0 {
		name = listeners[at].Name
		if !a.Guard.Listeners[name].Authenticates() && (a.Guard.Authenticates() || a.Enabled()) {
			a.log.Warn().Msgf("the controller listener %s does not authenticate: whoever can reach it is taken for %s",
				name, auth.Anonymous)
		}
	}
	listener := a.Guard.Listener(name)
	return peer.Door{Authenticate: listener.AcceptLink, Permit: func(principal string, from net.Addr) error {
		if a.mayLink(listener, acl.ClientAt(principal, from.String())) {
			return nil
		}
		return fmt.Errorf("%s is not a node of this cluster: list the nodes' principals in super.users", principal)
	}}
}

// mayLink decides who may join the quorum, and so read and write all metadata.
func (a *Authorizer) mayLink(listener *auth.Listener, client acl.Client) bool {
	if client.Principal == auth.Anonymous && listener.Self() == auth.Anonymous { // The nodes cannot be told from others.
		return !a.Enabled() || a.Allows(client, kmsg.ACLOperationClusterAction, acl.Cluster())
	}
	// allow.everyone.if.no.acl.found does not count: a node that is starting has found none yet.
	return a.isNode(listener, client.Principal) ||
		a.Enabled() && new(acl.Policy).Allows(a.image().ACLs, client, kmsg.ACLOperationClusterAction, acl.Cluster())
}

// isNode reports whether the settings alone make a principal a node: it is this node's own on the
// listener, or a super user.
func (a *Authorizer) isNode(listener *auth.Listener, principal string) bool {
	return slices.Contains(settings.SuperUsers.Of(a.values), principal) || principal == listener.Self()
}

// IsNodeUser reports whether whoever logs in under a name would be taken for a node, with no ACL.
func (a *Authorizer) IsNodeUser(name string) bool {
	principal := auth.PrincipalOf(name)
	return a.isNode(a.InterBroker, principal) || a.isNode(a.Guard.Listener(a.Guard.Controller), principal)
}
