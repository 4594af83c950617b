package metadata

import "fmt"

// TokenKeyBytes is the size of the key that seals HTTP's bearer tokens.
const TokenKeyBytes = 32

// SetTokenKey gives the cluster that key, unless it has one.
type SetTokenKey struct {
	Key []byte `cbor:"1,keyasint"`
}

func (s *SetTokenKey) applyTo(d *draft) (any, error) {
	if len(s.Key) != TokenKeyBytes {
		return nil, fmt.Errorf("a token key has %d bytes, not %d", TokenKeyBytes, len(s.Key))
	}
	if d.TokenKey == nil {
		d.TokenKey = s.Key
	}
	return nil, nil
}
