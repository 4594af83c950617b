package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

// mutations holds one request to its client's controller_mutation_rate (KIP-599).
type mutations struct {
	call *call
	// refusable says that the request's version knows THROTTLING_QUOTA_EXCEEDED. An older one always
	// goes ahead, and its client is paused afterwards.
	refusable bool
	// free says that the request only validates.
	free bool
}

// admit refuses the next topic of a client that is over its quota.
func (m mutations) admit() error {
	if m.free || !m.refusable {
		return nil
	}
	debt := m.spend(0)
	if debt == 0 {
		return nil
	}
	m.call.wire.Pause(debt)
	return refusal.New(kerr.ThrottlingQuotaExceeded, "the client is over its controller_mutation_rate for %v more", debt.Round(time.Millisecond))
}

// charge counts the partitions that have been created or deleted.
func (m mutations) charge(partitions int) {
	if m.free {
		return
	}
	debt := m.spend(partitions)
	if !m.refusable {
		m.call.wire.Pause(debt)
	}
}

func (m mutations) spend(partitions int) time.Duration {
	return m.call.system.Governor.ChargeMutations(quota.Client{Principal: m.call.client.Principal, ID: m.call.clientID}, partitions)
}
