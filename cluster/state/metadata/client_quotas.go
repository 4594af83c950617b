package metadata

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The keys of Kafka's client quotas that Tarn enforces.
const (
	ProducerByteRate  = "producer_byte_rate"
	ConsumerByteRate  = "consumer_byte_rate"
	RequestPercentage = "request_percentage"
)

// ClientQuota is the quotas of a user, a client id, or a user's client id.
type ClientQuota struct {
	User     quota.Match        `cbor:"1,keyasint,omitempty"`
	ClientID quota.Match        `cbor:"2,keyasint,omitempty"`
	Values   map[string]float64 `cbor:"3,keyasint,omitempty"`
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

// Check returns the reason for which the record would be rejected.
func (a *AlterClientQuota) Check() error {
	if a.Set.Entity() == (quota.Entity{}) {
		return refusal.New(kerr.InvalidRequest, "a quota needs a user, a client-id or both")
	}
	for _, key := range slices.Sorted(maps.Keys(a.Set.Values)) {
		switch value := a.Set.Values[key]; {
		case key != ProducerByteRate && key != ConsumerByteRate && key != RequestPercentage:
			return refusal.New(kerr.InvalidRequest, "%.100q is not one of the quotas that Tarn has: %s, %s and %s", key, ProducerByteRate, ConsumerByteRate, RequestPercentage)
		case math.IsNaN(value) || math.IsInf(value, 0) || value <= 0:
			return refusal.New(kerr.InvalidRequest, "%s must be a number above 0, not %v", key, value)
		case key != RequestPercentage && (value != math.Trunc(value) || value > math.MaxInt64):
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
		return cmp.Or(cmp.Compare(x.User, y.User), cmp.Compare(x.ClientID, y.ClientID))
	})
	edited, after := ClientQuota{User: a.Set.User, ClientID: a.Set.ClientID, Values: map[string]float64{}}, at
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
