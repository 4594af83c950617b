package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(renewDelegationToken, versions{1, 2}, whole(mayAskAboutTokens, refuseRenewToken))
}

func renewDelegationToken(_ *call, request *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	return refuseAtTop(request, kerr.DelegationTokenAuthDisabled)
}

func refuseRenewToken(_ kmsg.Request, err error) kmsg.Response {
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: refusal.Code(err), ExpiryTimestamp: -1}
}
