package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(saslHandshake, versions{0, 1}, public) }

func saslHandshake(c *call, request *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	login := &c.wire.Conn.Login
	err := login.Begin(auth.Mechanism(request.Mechanism), request.Version == 0)
	offered := each(login.Mechanisms(), func(m auth.Mechanism) string { return string(m) })
	return &kmsg.SASLHandshakeResponse{ErrorCode: refusal.Code(err), SupportedMechanisms: offered}
}
