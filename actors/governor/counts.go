package governor

import (
	"net/netip"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
)

// savedConnections is how long a rate of connections can be saved up for. Kafka measures it over about as long.
const savedConnections = 10 * time.Second

// counts is what has been used of the quotas on connections and partitions. Nobody queues for these, so
// they need no message to the actor.
type counts struct {
	mutations   quota.Tallies[quota.Entity]
	byAddress   quota.Tallies[netip.Addr]
	connections quota.Tallies[struct{}]
}

func countRulesOf(quotas []metadata.ClientQuota) quota.CountRules {
	rules := quota.CountRules{Mutations: map[quota.Entity]float64{}, Connections: map[netip.Addr]float64{}}
	for _, q := range quotas {
		if rate, set := q.Values[metadata.ControllerMutationRate]; set {
			rules.Mutations[q.Entity()] = rate
		}
		if rate, set := q.Values[metadata.ConnectionCreationRate]; set {
			rules.Connections[q.Address()] = rate
		}
	}
	return rules
}

// ChargeMutations counts partitions that a client has created or deleted, which may be none. It returns
// how long the client will be over its controller_mutation_rate.
func (g *Governor) ChargeMutations(client quota.Client, partitions int) time.Duration {
	now := g.situation.Load()
	sharers, rate := now.counted.MutationRate(client)
	if rate == 0 {
		return 0
	}
	return g.counts.mutations.Spend(time.Now(), sharers, quota.Pace{PerSecond: rate, Saved: now.values.MutationWindow()}, partitions)
}

// AdmitsFrom counts a new connection from an address, unless that is over its connection_creation_rate.
func (g *Governor) AdmitsFrom(address netip.Addr) bool {
	rate := g.situation.Load().counted.ConnectionRate(address)
	return rate == 0 || g.counts.byAddress.Take(time.Now(), address, quota.Pace{PerSecond: rate, Saved: savedConnections})
}

// ChargeConnection counts a new connection, and returns how long the broker will be over max.connection.creation.rate.
func (g *Governor) ChargeConnection() time.Duration {
	values := g.situation.Load().values
	if !settings.MaxConnectionCreationRate.IsSet(values) {
		return 0
	}
	rate := float64(max(settings.MaxConnectionCreationRate.Of(values), 1))
	return g.counts.connections.Spend(time.Now(), struct{}{}, quota.Pace{PerSecond: rate, Saved: savedConnections}, 1)
}
