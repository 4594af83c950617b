package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(expireDelegationToken, versions{1, 2}, whole(mayAskAboutTokens, refuseExpireToken))
}

func expireDelegationToken(_ *call, request *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	return refuseAtTop(request, kerr.DelegationTokenAuthDisabled)
}

func refuseExpireToken(_ kmsg.Request, err error) kmsg.Response {
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: refusal.Code(err), ExpiryTimestamp: -1}
}
