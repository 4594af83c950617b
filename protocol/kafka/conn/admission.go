package conn

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/quota"
)

const (
	// connectionBytes is about the most memory that a connection takes outside the budgets.
	connectionBytes = 128 << 10
	lookupTimeout   = 2 * time.Second
	// maxAcceptDelay bounds how long max.connection.creation.rate holds a listener up for one connection.
	maxAcceptDelay = time.Second
)

// admission decides whether there is room for another connection.
type admission struct {
	usualMax int    // Applies while max.connections is not set.
	spared   string // The listener that the limits on the whole broker and on rates leave open, so that followers can still fetch.

	byAddress map[netip.Addr]int // Guarded by Server.mu.

	mu        sync.Mutex
	named     map[string]int // The overrides as they were last set.
	overrides map[netip.Addr]int
}

func newAdmission(values *settings.Values) *admission {
	a := &admission{usualMax: quota.ProcessDescriptors().Connections, byAddress: map[netip.Addr]int{}}
	if memory := settings.TarnMemoryBytes.Of(values); memory > 0 {
		a.usualMax = int(min(int64(a.usualMax), memory/connectionBytes))
	}
	self := values.Node()
	for _, l := range self.Listeners {
		if !l.Controller && l.Name != self.InterBrokerListener {
			a.spared = self.InterBrokerListener
		}
	}
	return a
}

// addressOf returns the zero address for a connection that is not TCP.
func addressOf(conn net.Conn) netip.Addr {
	remote, _ := conn.RemoteAddr().(*net.TCPAddr)
	return remote.AddrPort().Addr().Unmap().WithZone("")
}

// allowance returns how many connections an address may have.
func (s *Server) allowance(values *settings.Values, address netip.Addr) int {
	a := s.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	if named := settings.MaxConnectionsPerIPOverrides.Of(values); !maps.Equal(named, a.named) {
		a.named, a.overrides = named, s.resolveOverrides(named)
	}
	if most, overridden := a.overrides[address]; overridden {
		return most
	}
	return int(settings.MaxConnectionsPerIP.Of(values))
}

func (s *Server) resolveOverrides(named map[string]int) map[netip.Addr]int {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	overrides := map[netip.Addr]int{}
	for host, most := range named {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			s.Log.Warn().Err(err).Msg("an entry of max.connections.per.ip.overrides has no effect")
		}
		for _, address := range addresses {
			overrides[address.Unmap().WithZone("")] = most
		}
	}
	return overrides
}

// keepToRates sheds a connection whose address connects too often. If the broker as a whole takes too many,
// it waits, and so leaves later ones in the listener's backlog.
func (s *Server) keepToRates(c *Conn) (kept bool) {
	if c.Listener == s.admission.spared {
		return true
	}
	if !s.Governor.AdmitsFrom(addressOf(c.conn)) {
		s.shed(c, "connection_creation_rate", "its address is over its connection_creation_rate")
		return false
	}
	time.Sleep(min(s.Governor.ChargeConnection(), maxAcceptDelay))
	return true
}

// enter counts a connection in, or else sheds it. The caller holds s.mu.
func (s *Server) enter(c *Conn, values *settings.Values, allowance int) bool {
	a, address := s.admission, addressOf(c.conn)
	most := a.usualMax
	if settings.MaxConnections.IsSet(values) {
		most = int(settings.MaxConnections.Of(values))
	}
	switch {
	case a.byAddress[address] >= allowance:
		s.shed(c, "max_connections_per_ip",
			fmt.Sprintf("its address has the %d that max.connections.per.ip or its override allows", allowance))
	case len(s.connections) >= most && c.Listener != a.spared:
		s.shed(c, "max_connections", fmt.Sprintf("the broker has the %d that max.connections allows", most))
	default:
		a.byAddress[address]++
		return true
	}
	return false
}

// leave undoes enter. The caller holds s.mu.
func (s *Server) leave(c *Conn) {
	a, address := s.admission, addressOf(c.conn)
	a.byAddress[address]--
	if a.byAddress[address] == 0 {
		delete(a.byAddress, address)
	}
}
