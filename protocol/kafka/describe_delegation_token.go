package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() {
	register(describeDelegationToken, versions{1, 3}, whole(mayAskAboutTokens, refuseAtTop))
}

func describeDelegationToken(_ *call, request *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	return refuseAtTop(request, kerr.DelegationTokenAuthDisabled)
}
