package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
)

func init() { register(saslAuthenticate, versions{0, 2}, public) }

var errNoExchange = errors.New("no SASL handshake came first")

func saslAuthenticate(c *call, request *kmsg.SASLAuthenticateRequest) kmsg.Response {
	l, response := &c.conn.login, kmsg.NewPtrSASLAuthenticateResponse()
	if l.exchange == nil {
		if response.ErrorCode, response.ErrorMessage = kerr.IllegalSaslState.Code, new(errNoExchange.Error()); !c.conn.authenticated() {
			l.failure = errNoExchange
		}
		return response
	}
	bare := l.bare
	if l.failure = stepLogin(c, request.SASLAuthBytes, response); l.failure != nil {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: "+l.failure.Error())
		l.listener.DelayFailure(c.ctx)
	}
	if bare {
		return bareToken{response}
	}
	return response
}

func stepLogin(c *call, message []byte, response *kmsg.SASLAuthenticateResponse) error {
	l := &c.conn.login
	if len(message) > auth.MaxTokenBytes {
		return fmt.Errorf("a SASL message may have up to %d bytes", auth.MaxTokenBytes)
	}
	reply, principal, err := l.exchange.Step(message)
	switch {
	case err != nil:
		return err
	case principal == "":
	case l.done && principal != c.conn.principal:
		return fmt.Errorf("the login of %s cannot be renewed as another user", c.conn.principal)
	default:
		if !l.done { // Whatever is under way after that may read it.
			c.conn.principal = principal
			l.overdue.Stop()
		}
		l.exchange, l.bare, l.done = nil, false, true
		if lifetime := l.listener.SessionLifetime[l.mechanism]; lifetime > 0 {
			l.expires, response.SessionLifetimeMillis = time.Now().Add(lifetime), lifetime.Milliseconds()
		}
	}
	response.SASLAuthBytes = reply
	return nil
}
