package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"sync"

	"github.com/rs/zerolog"
)

// The values of ssl.client.auth that ask for a certificate.
const (
	ClientAuthRequested = tls.VerifyClientCertIfGiven
	ClientAuthRequired  = tls.RequireAndVerifyClientCert
)

// TLSConfig is what Kafka's ssl.* keys say.
type TLSConfig struct {
	Keys  Store
	Trust Store // If unset, the system's authorities are trusted.

	ClientAuth             tls.ClientAuthType
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16 // For TLS 1.2. Nil means Go's choice.
	// AnyHost says that a server's certificate need not name the host that was dialled.
	AnyHost bool
}

// Client reads the stores, and returns the configuration for an HTTP client, which fills in the host.
func (c TLSConfig) Client() (*tls.Config, error) {
	certificates, err := LoadCertificates(c, zerolog.Nop())
	if err != nil {
		return nil, err
	}
	return certificates.Client(""), nil
}

// Certificates is a key store and a trust store in use. Each handshake looks whether their files have
// changed, and so takes up new ones. While those cannot be used, the old stay in force.
type Certificates struct {
	config TLSConfig
	log    zerolog.Logger

	mu       sync.Mutex
	files    [2]os.FileInfo // As they were before the last attempt to read them.
	identity *tls.Certificate
	trusted  *x509.CertPool
}

// LoadCertificates reads the stores.
func LoadCertificates(config TLSConfig, log zerolog.Logger) (*Certificates, error) {
	c := &Certificates{config: config, log: log}
	c.filesChanged()
	return c, c.load()
}

func (c *Certificates) load() (err error) {
	identity, trusted := c.identity, c.trusted
	if c.config.Keys.IsSet() {
		identity, err = c.config.Keys.identity()
	}
	if c.config.Trust.IsSet() && err == nil {
		trusted, err = c.config.Trust.Authorities()
	}
	if err == nil {
		c.identity, c.trusted = identity, trusted
	}
	return err
}

func (c *Certificates) filesChanged() (changed bool) {
	for i, path := range []string{c.config.Keys.Location, c.config.Trust.Location} {
		if path == "" {
			continue
		}
		now, _ := os.Stat(path) // Reading it will tell what is wrong.
		if was := c.files[i]; was == nil || now == nil {
			changed = changed || was != now
		} else if !os.SameFile(was, now) || !was.ModTime().Equal(now.ModTime()) || was.Size() != now.Size() || was.Mode() != now.Mode() {
			changed = true
		}
		c.files[i] = now
	}
	return changed
}

func (c *Certificates) current() (*tls.Certificate, *x509.CertPool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.filesChanged() {
		if err := c.load(); err != nil {
			c.log.Error().Err(err).Msg("keeping the old certificates")
		} else {
			c.log.Info().Msg("reloaded the certificates")
		}
	}
	return c.identity, c.trusted
}

func (c *Certificates) common() *tls.Config {
	return &tls.Config{
		MinVersion: max(c.config.MinVersion, tls.VersionTLS12), MaxVersion: c.config.MaxVersion, CipherSuites: c.config.CipherSuites,
		SessionTicketsDisabled:      true, // A resumed session would outlive the trust store that admitted it.
		DynamicRecordSizingDisabled: true,
	}
}

// Server returns the configuration of a listener. It follows the files.
func (c *Certificates) Server() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		identity, trusted := c.current()
		if identity == nil {
			return nil, errors.New("the listener has no key store")
		}
		config := c.common()
		config.Certificates, config.ClientCAs, config.ClientAuth = []tls.Certificate{*identity}, trusted, c.config.ClientAuth
		return config, nil
	}}
}

// Client returns the configuration for one connection to a host.
func (c *Certificates) Client(host string) *tls.Config {
	identity, trusted := c.current()
	config := c.common()
	config.ServerName, config.RootCAs = host, trusted
	if identity != nil { // Even if the server names other authorities: its refusal then tells the cause.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return identity, nil }
	}
	if c.config.AnyHost {
		config.InsecureSkipVerify = true // Go cannot leave out the name alone, so the chain is verified here.
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: trusted, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config
}

// Dial connects to host:port and completes the handshake.
func (c *Certificates) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return c.encrypt(ctx, conn, address)
}

// encrypt completes the handshake on a new connection to host:port. It closes the connection if it fails.
func (c *Certificates) encrypt(ctx context.Context, raw net.Conn, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address) // It has been dialled, so it is well formed.
	conn := tls.Client(raw, c.Client(host))
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, err
	}
	return encrypted{conn}, nil
}

// encrypted is a TLS connection that closes as a TCP connection does.
type encrypted struct{ *tls.Conn }

// Close sends no farewell, for which it might wait for seconds. All that we carry is framed.
func (e encrypted) Close() error { return e.NetConn().Close() }

// CloseWrite also works after a failed handshake, so that the caller can linger until the other end
// has read the alert.
func (e encrypted) CloseWrite() error {
	err := e.Conn.CloseWrite()
	if half, ok := e.NetConn().(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return err
}
