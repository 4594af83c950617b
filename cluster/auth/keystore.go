package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

const jksMagic = "\xfe\xed\xfe\xed"

// Store is a key store or a trust store: a file in JKS, PKCS#12 or PEM, or else PEM text. As in
// Java, a file's content tells its format.
type Store struct {
	Key      string // The setting that names it, for messages.
	Location string
	Text     string

	Password string
	// KeyPassword decrypts the private key. In JKS it defaults to Password.
	KeyPassword string
}

// IsSet reports whether there is a store.
func (s Store) IsSet() bool { return s.Location != "" || s.Text != "" }

// contents is what a store holds.
type contents struct {
	key          any
	certificates []*x509.Certificate
}

// identity returns the store's private key, with its certificate first in the chain.
func (s Store) identity() (*tls.Certificate, error) {
	held, err := s.read(true)
	if err != nil {
		return nil, s.fault(err)
	}
	signer, ok := held.key.(crypto.Signer)
	if !ok {
		return nil, s.fault(errors.New("it holds no private key"))
	}
	at := slices.IndexFunc(held.certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if at < 0 {
		return nil, s.fault(errors.New("it holds no certificate for its private key"))
	}
	leaf := held.certificates[at]
	identity := &tls.Certificate{PrivateKey: signer, Leaf: leaf, Certificate: [][]byte{leaf.Raw}}
	for _, c := range held.certificates {
		if !slices.ContainsFunc(identity.Certificate, func(raw []byte) bool { return bytes.Equal(raw, c.Raw) }) {
			identity.Certificate = append(identity.Certificate, c.Raw)
		}
	}
	return identity, nil
}

// Authorities returns the store's certificates.
func (s Store) Authorities() (*x509.CertPool, error) {
	held, err := s.read(false)
	if err == nil && len(held.certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, s.fault(err)
	}
	pool := x509.NewCertPool()
	for _, c := range held.certificates {
		pool.AddCert(c)
	}
	return pool, nil
}

func (s Store) fault(err error) error {
	if s.Location == "" {
		return fmt.Errorf("%s cannot be used: %w", s.Key, err)
	}
	return fmt.Errorf("%s is %s, which cannot be used: %w", s.Key, s.Location, err)
}

func (s Store) read(withKey bool) (contents, error) {
	if s.Location == "" {
		return readPEM([]byte(s.Text), s.KeyPassword, withKey)
	}
	data, err := os.ReadFile(s.Location)
	switch {
	case err != nil:
		return contents{}, cmp.Or(errors.Unwrap(err), err) // Without the path again.
	case bytes.HasPrefix(data, []byte(jksMagic)):
		return s.readJKS(data, withKey)
	case bytes.Contains(data, []byte(pemOpening)):
		return readPEM(data, s.KeyPassword, withKey)
	}
	return s.readPKCS12(data, withKey)
}

func (s Store) readJKS(data []byte, withKey bool) (held contents, err error) {
	store := keystore.New(keystore.WithOrderedAliases())
	// Java reads a trust store without its password, which only vouches for the content. That check
	// comes last, when every entry has been read.
	rest := bytes.NewReader(data)
	if err := store.Load(rest, []byte(s.Password)); err != nil && (withKey || s.Password != "" || rest.Len() > 0) {
		return held, fmt.Errorf("its password is wrong, or it is damaged (JKS: %w)", err)
	}
	var encoded []keystore.Certificate
	for _, alias := range store.Aliases() {
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil && !withKey {
			encoded = append(encoded, trusted.Certificate)
		}
		chain, _ := store.GetPrivateKeyEntryCertificateChain(alias)
		if len(chain) == 0 {
			continue
		}
		if !withKey {
			encoded = append(encoded, chain[0])
			continue
		}
		if held.key != nil {
			return held, errSeveralKeys
		}
		entry, err := store.GetPrivateKeyEntry(alias, []byte(cmp.Or(s.KeyPassword, s.Password)))
		if err != nil {
			return held, errKeyPassword
		}
		if held.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
			return held, err
		}
		encoded = chain
	}
	for _, c := range encoded {
		parsed, err := x509.ParseCertificate(c.Content)
		if err != nil {
			return held, err
		}
		held.certificates = append(held.certificates, parsed)
	}
	return held, nil
}

func (s Store) readPKCS12(data []byte, withKey bool) (held contents, err error) {
	var trustErr error
	if !withKey {
		if held.certificates, trustErr = pkcs12.DecodeTrustStore(data, s.Password); trustErr == nil {
			return held, nil
		}
	}
	key, leaf, others, err := pkcs12.DecodeChain(data, s.Password) // One file may serve as both stores.
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return held, errors.New("its password is wrong")
	case err != nil:
		return held, fmt.Errorf("it is not JKS or PEM, and as PKCS#12: %w", cmp.Or(trustErr, err))
	}
	return contents{key, append([]*x509.Certificate{leaf}, others...)}, nil
}
