package wire

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// LogIn authenticates with SASL PLAIN.
func (c *Conn) LogIn(user, password string) error {
	shaken, err := c.Do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(shaken.(*kmsg.SASLHandshakeResponse).ErrorCode); err != nil {
		return err
	}
	answered, err := c.Do(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(answered.(*kmsg.SASLAuthenticateResponse).ErrorCode)
}
