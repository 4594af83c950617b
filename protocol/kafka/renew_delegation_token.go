package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(renewDelegationToken, versions{1, 2}, perResource) }

func renewDelegationToken(c *call, _ *kmsg.RenewDelegationTokenRequest) *kmsg.RenewDelegationTokenResponse {
	err := refuseDelegation(c)
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: refusal.Code(err), ExpiryTimestamp: noTimeAfter(err)}
}
