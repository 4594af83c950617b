package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

func init() { register(describeDelegationToken, versions{1, 3}, perResource) }

func describeDelegationToken(c *call, request *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	return refuseAtTop(request, refuseDelegation(c))
}
