package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
)

func init() { register(saslHandshake, versions{0, 1}, public) }

// saslHandshake begins a login, or on a connection that has one, its renewal (KIP-368).
func saslHandshake(c *call, request *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	l, mechanism := &c.conn.login, auth.Mechanism(request.Mechanism)
	response := kmsg.NewPtrSASLHandshakeResponse()
	for _, enabled := range l.listener.Mechanisms {
		response.SupportedMechanisms = append(response.SupportedMechanisms, string(enabled))
	}
	switch {
	case !l.listener.Protocol.HasSASL() || l.done && request.Version == 0:
		response.ErrorCode = kerr.IllegalSaslState.Code
	case l.exchange != nil:
		response.ErrorCode, l.failure = kerr.IllegalSaslState.Code, errors.New("a second SASL handshake came before the first exchange ended")
	case l.done && mechanism != l.mechanism:
		response.ErrorCode, l.failure = kerr.UnsupportedSaslMechanism.Code, fmt.Errorf("a login by %s must be renewed by the same mechanism", l.mechanism)
	default:
		if l.exchange, l.failure = l.listener.Begin(mechanism); l.failure != nil {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		l.mechanism, l.bare = mechanism, request.Version == 0
	}
	return response
}
