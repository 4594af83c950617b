package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(expireDelegationToken, versions{1, 2}, perResource) }

func expireDelegationToken(c *call, _ *kmsg.ExpireDelegationTokenRequest) *kmsg.ExpireDelegationTokenResponse {
	err := refuseDelegation(c)
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: refusal.Code(err), ExpiryTimestamp: noTimeAfter(err)}
}
