package auth

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"
)

// connectTimeout bounds a client's dial and its TLS handshake together.
const connectTimeout = 5 * time.Second

// DialFunc opens a connection.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// ClientOptions has a franz-go client connect and log in as the config says. A nil dial means TCP.
func (c ListenerConfig) ClientOptions(dial DialFunc) (options []kgo.Opt, err error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	var certificates *Certificates
	if c.Protocol.HasTLS() {
		certificates, err = LoadCertificates(c.TLS, zerolog.Nop())
		if err != nil {
			return nil, err
		}
	}
	options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil || certificates == nil {
			return conn, err
		}
		return certificates.encrypt(ctx, conn, address)
	}))
	if c.Protocol.HasSASL() {
		options = append(options, kgo.SASL(c.Login.Client()))
	}
	return options, nil
}

// PEM returns a store's certificates as text, and with withKey its private key, which is not encrypted.
func (s Store) PEM(withKey bool) (certificates, key string, err error) {
	held, err := s.read(withKey)
	if err == nil && len(held.certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err == nil && withKey && held.key == nil {
		err = errors.New("it holds no private key")
	}
	if err != nil {
		return "", "", s.fault(err)
	}
	for _, certificate := range held.certificates {
		certificates += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	if !withKey {
		return certificates, "", nil
	}
	der, err := x509.MarshalPKCS8PrivateKey(held.key)
	if err != nil {
		return "", "", s.fault(err)
	}
	return certificates, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), nil
}
