package metadata

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The keys of Kafka's client quotas that Tarn enforces.
const (
	ProducerByteRate       = "producer_byte_rate"
	ConsumerByteRate       = "consumer_byte_rate"
	RequestPercentage      = "request_percentage"
	ControllerMutationRate = "controller_mutation_rate"
	ConnectionCreationRate = "connection_creation_rate"
)

// ClientQuota is the quotas of a user, a client id, a user's client id, or an address.
type ClientQuota struct {
	User     quota.Match        `cbor:"1,keyasint,omitempty"`
	ClientID quota.Match        `cbor:"2,keyasint,omitempty"`
	Values   map[string]float64 `cbor:"3,keyasint,omitempty"`
	IP       quota.Match        `cbor:"4,keyasint,omitempty"`
}

// Keys returns the quotas that the entity can have.
func (q ClientQuota) Keys() []string {
	if q.IP != quota.Unmatched {
		return []string{ConnectionCreationRate}
	}
	return []string{ProducerByteRate, ConsumerByteRate, RequestPercentage, ControllerMutationRate}
}

// Address returns the address that IP names, or else the zero address.
func (q ClientQuota) Address() netip.Addr {
	name, _ := q.IP.Name()
	address, _ := netip.ParseAddr(name) // Check refuses a name that is no address.
	return address.Unmap().WithZone("")
}

// Entity returns whom the quotas are for.
func (q ClientQuota) Entity() quota.Entity { return quota.Entity{User: q.User, ClientID: q.ClientID} }

// Rates returns the values as rates.
func (q ClientQuota) Rates() quota.Rates {
	return quota.Rates{
		quota.Produce: q.Values[ProducerByteRate], quota.Fetch: q.Values[ConsumerByteRate],
		quota.RequestTime: q.Values[RequestPercentage] * quota.NanosPerPercent,
	}
}

// AlterClientQuota sets and removes some of one entity's quotas.
type AlterClientQuota struct {
	Set    ClientQuota `cbor:"1,keyasint"`
	Remove []string    `cbor:"2,keyasint,omitempty"`
}

// Needs keeps the quotas that the first release lacks from a cluster in which it may still run.
func (a *AlterClientQuota) Needs() Format {
	if _, mutations := a.Set.Values[ControllerMutationRate]; mutations || a.Set.IP != quota.Unmatched {
		return Format2
	}
	return Format1
}

// Check returns the reason for which the record would be rejected.
func (a *AlterClientQuota) Check() error {
	forClients, forAddresses := a.Set.Entity() != quota.Entity{}, a.Set.IP != quota.Unmatched
	if forClients == forAddresses {
		return refusal.New(kerr.InvalidRequest, "a quota needs a user, a client-id or both, or else an ip")
	}
	if name, named := a.Set.IP.Name(); named && !a.Set.Address().IsValid() {
		return refusal.New(kerr.InvalidRequest, "%.100q is not an IP address", name)
	}
	for _, key := range slices.Sorted(maps.Keys(a.Set.Values)) {
		switch value := a.Set.Values[key]; {
		case !slices.Contains(a.Set.Keys(), key):
			return refusal.New(kerr.InvalidRequest, "%.100q is not one of the quotas for this entity: %s", key, strings.Join(a.Set.Keys(), ", "))
		case math.IsNaN(value) || math.IsInf(value, 0) || value <= 0:
			return refusal.New(kerr.InvalidRequest, "%s must be a number above 0, not %v", key, value)
		case key == ConnectionCreationRate && (value != math.Trunc(value) || value > math.MaxInt32):
			return refusal.New(kerr.InvalidRequest, "%s must be a whole number within 32 bits, not %v", key, value)
		case key != RequestPercentage && key != ControllerMutationRate && (value != math.Trunc(value) || value > math.MaxInt64):
			return refusal.New(kerr.InvalidRequest, "%s must be a whole number within 64 bits, not %v", key, value)
		}
	}
	return nil
}

func (a *AlterClientQuota) applyTo(d *draft) (any, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	at, found := slices.BinarySearchFunc(d.ClientQuotas, a.Set, func(x, y ClientQuota) int {
		return cmp.Or(cmp.Compare(x.User, y.User), cmp.Compare(x.ClientID, y.ClientID), cmp.Compare(x.IP, y.IP))
	})
	edited, after := ClientQuota{User: a.Set.User, ClientID: a.Set.ClientID, IP: a.Set.IP, Values: map[string]float64{}}, at
	if found {
		maps.Copy(edited.Values, d.ClientQuotas[at].Values)
		after++
	}
	maps.Copy(edited.Values, a.Set.Values)
	for _, key := range a.Remove {
		delete(edited.Values, key)
	}
	var kept []ClientQuota
	if len(edited.Values) > 0 {
		kept = append(kept, edited)
	}
	d.ClientQuotas = slices.Concat(d.ClientQuotas[:at], kept, d.ClientQuotas[after:])
	return nil, nil
}
