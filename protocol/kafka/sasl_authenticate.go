package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(saslAuthenticate, versions{0, 2}, public) }

func saslAuthenticate(c *call, request *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	reply, lifetime, err := c.wire.Conn.Login.Step(c.ctx, request.SASLAuthBytes)
	return &kmsg.SASLAuthenticateResponse{
		ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		SASLAuthBytes: reply, SessionLifetimeMillis: lifetime.Milliseconds(),
	}
}
