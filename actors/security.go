package actors

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/peer"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
)

// secure loads the node's certificates, and puts its listeners' TLS and SASL on all that it dials
// and on the links that it accepts.
func (s *System) secure(links *quorum.Config) error {
	config, err := s.config.Settings.Security()
	if err == nil {
		config.Dial = s.config.Dial
		s.guard, err = auth.NewGuard(config, s.config.Log)
	}
	if err != nil {
		return err
	}
	s.guard.Follow(func() auth.Users { return s.state.Image().Users })
	s.interBroker = s.guard.Listener(config.InterBroker)
	s.transactions.courier.Dial = s.interBroker.DialBroker
	if links.Dial == nil {
		links.Dial = s.guard.Listener(config.Controller).DialLink
	}

	bound := config.Controller
	if at := slices.IndexFunc(s.node.Listeners, func(l settings.Listener) bool { return l.Controller }); at >= 0 {
		if bound = s.node.Listeners[at].Name; !config.Listeners[bound].Authenticates() && (config.Authenticates() || s.HasAuthorizer()) {
			s.config.Log.Warn().Msgf("the controller listener %s does not authenticate: whoever can reach it is taken for %s", bound, auth.Anonymous)
		}
	}
	listener := s.guard.Listener(bound)
	links.Door = peer.Door{Authenticate: listener.AcceptLink, Permit: func(principal string, from net.Addr) error {
		if s.mayLink(listener, acl.ClientAt(principal, from.String())) {
			return nil
		}
		return fmt.Errorf("%s is not a node of this cluster: list the nodes' principals in super.users", principal)
	}}
	return nil
}

// Guard returns the node's TLS and SASL.
func (s *System) Guard() *auth.Guard { return s.guard }

// mayLink decides who may join the quorum, and so read and write all metadata.
func (s *System) mayLink(listener *auth.Listener, client acl.Client) bool {
	if client.Principal == auth.Anonymous && listener.Self() == auth.Anonymous { // The nodes cannot be told from others.
		return !s.HasAuthorizer() || s.Allows(client, kmsg.ACLOperationClusterAction, acl.Cluster())
	}
	// allow.everyone.if.no.acl.found does not count: a node that is starting has found none yet.
	return s.isNode(listener, client.Principal) ||
		s.HasAuthorizer() && new(acl.Policy).Allows(s.state.Image().ACLs, client, kmsg.ACLOperationClusterAction, acl.Cluster())
}

// isNode reports whether the settings alone make a principal a node: it is this node's own on the
// listener, or a super user.
func (s *System) isNode(listener *auth.Listener, principal string) bool {
	return slices.Contains(settings.SuperUsers.Of(s.config.Settings), principal) || principal == listener.Self()
}

// IsNodeUser reports whether whoever logs in under a name would be taken for a node, with no ACL.
func (s *System) IsNodeUser(name string) bool {
	principal := auth.PrincipalOf(name)
	return s.isNode(s.interBroker, principal) || s.isNode(s.guard.Listener(s.guard.Controller), principal)
}

// seedUsers stores the initial users that the cluster has not had yet.
func (s *System) seedUsers(ctx context.Context) error {
	for ctx.Err() == nil {
		record := &metadata.SeedUsers{Accounts: map[string]auth.Account{}}
		for name, account := range s.guard.InitialUsers {
			if s.state.Image().Users.Awaits(name) {
				record.Accounts[name] = account
			}
		}
		if len(record.Accounts) == 0 {
			s.checkOwnLogin()
			return nil
		}
		if _, err := s.Propose(ctx, record); err != nil && ctx.Err() == nil {
			s.config.Log.Warn().Err(err).Msg("cannot store the initial users yet")
			if err := s.quorum.Barrier(ctx); err != nil {
				return fmt.Errorf("store the initial users: %w", err)
			}
		}
	}
	return ctx.Err()
}

// checkOwnLogin warns if other brokers will not let this one in.
func (s *System) checkOwnLogin() {
	login := s.interBroker.Login
	if _, stored := s.state.Image().Users.Accounts[login.User][login.Mechanism]; login.Mechanism.IsScram() && !stored {
		s.config.Log.Warn().Msgf("brokers log in to each other as %s, who has no %s credential: add one with kafka-configs or %s",
			login.User, login.Mechanism, settings.TarnScramInitialUsers.Name())
	}
}
