package auth

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
)

// secret is in every password of these tests, and must be in no error.
const secret = "hunter2"

func save(t *testing.T, parts ...[]byte) string {
	path := filepath.Join(t.TempDir(), "store")
	require.NoError(t, os.WriteFile(path, slices.Concat(parts...), 0o600))
	return path
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func block(label string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der})
}

func encryptedKey(i *certstest.Identity) []byte {
	return block("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(i.Key, []byte(secret), nil)))
}

// jksOf returns a store whose keys have a password of their own.
func jksOf(t *testing.T, keyPassword string, identities ...*certstest.Identity) []byte {
	store := keystore.New()
	for _, i := range identities {
		require.NoError(t, store.SetPrivateKeyEntry(i.Certificate.Subject.CommonName, keystore.PrivateKeyEntry{
			PrivateKey:       must(x509.MarshalPKCS8PrivateKey(i.Key)),
			CertificateChain: []keystore.Certificate{{Type: "X.509", Content: i.Certificate.Raw}},
		}, []byte(keyPassword)))
	}
	var saved bytes.Buffer
	require.NoError(t, store.Store(&saved, []byte(secret)))
	return saved.Bytes()
}

func TestAKeyStoreOfEachFormatGivesItsKeyWithItsCertificateFirst(t *testing.T) {
	ca := certstest.NewAuthority()
	node := ca.Issue("node")
	for name, test := range map[string]struct {
		store Store
		chain int
	}{
		"JKS":                     {Store{Location: save(t, node.JKS(secret)), Password: secret}, 2},
		"JKS with a key password": {Store{Location: save(t, jksOf(t, "another", node)), Password: secret, KeyPassword: "another"}, 1},
		"PKCS#12":                 {Store{Location: save(t, node.PKCS12(secret)), Password: secret}, 2},
		"PEM":                     {Store{Location: save(t, node.PEM(), ca.PEM())}, 2},
		"PEM in another order":    {Store{Location: save(t, ca.PEM(), node.CertificatePEM(), []byte("Bag Attributes\n"), node.KeyPEM())}, 2},
		"PEM from Windows":        {Store{Location: save(t, []byte("\ufeff"), bytes.ReplaceAll(node.PEM(), []byte("\n"), []byte("\r\n")))}, 1},
		"PEM with an EC key":      {Store{Location: save(t, block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(node.Key))), node.CertificatePEM())}, 1},
		"encrypted PEM":           {Store{Location: save(t, encryptedKey(node), node.CertificatePEM()), KeyPassword: secret}, 1},
		"PEM text on one line":    {Store{Text: strings.ReplaceAll(string(node.PEM()), "\n", "")}, 1},
	} {
		identity, err := test.store.identity()
		require.NoError(t, err, name)
		require.True(t, node.Key.Equal(identity.PrivateKey), name)
		require.Equal(t, [][]byte{node.Certificate.Raw, ca.Certificate.Raw}[:test.chain], identity.Certificate, name)
	}

	key := must(rsa.GenerateKey(rand.Reader, 2048))
	certificate := must(x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key))
	identity, err := Store{Location: save(t, block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), block("CERTIFICATE", certificate))}.identity()
	require.NoError(t, err)
	require.True(t, key.Equal(identity.PrivateKey))
}

func TestATrustStoreOfEachFormatVouchesForItsOwnAlone(t *testing.T) {
	ca := certstest.NewAuthority()
	node, stranger := ca.Issue("node"), certstest.NewAuthority().Issue("node")
	for name, store := range map[string]Store{
		"JKS":                      {Location: save(t, ca.JKS(secret)), Password: secret},
		"JKS without its password": {Location: save(t, ca.JKS(secret))},
		"PKCS#12":                  {Location: save(t, ca.PKCS12(secret)), Password: secret},
		"PEM with two":             {Location: save(t, certstest.NewAuthority().PEM(), ca.PEM())},
		"PEM text":                 {Text: string(ca.PEM())},
		"a key store in JKS":       {Location: save(t, node.JKS(secret)), Password: secret},
		"a key store in PKCS#12":   {Location: save(t, node.PKCS12(secret)), Password: secret},
	} {
		pool, err := store.Authorities()
		require.NoError(t, err, name)
		_, err = node.Certificate.Verify(x509.VerifyOptions{Roots: pool})
		require.NoError(t, err, name)
		_, err = stranger.Certificate.Verify(x509.VerifyOptions{Roots: pool})
		require.Error(t, err, name)
	}
}

func TestAStoreThatCannotBeUsedIsRefusedWithItsKeyAndTheCause(t *testing.T) {
	ca := certstest.NewAuthority()
	node, other, wrong := ca.Issue("node"), ca.Issue("other"), secret+"-wrong"
	type refusal struct {
		store Store
		cause string
	}
	check := func(test refusal, err error) {
		t.Helper()
		require.ErrorContains(t, err, test.cause)
		require.ErrorContains(t, err, test.store.Location)
		require.NotContains(t, err.Error(), secret)
		require.True(t, strings.HasPrefix(err.Error(), "the.key "), err)
	}
	for _, test := range []refusal{
		{Store{Location: filepath.Join(t.TempDir(), "absent")}, "no such file"},
		{Store{Location: t.TempDir()}, "is a directory"},
		{Store{Location: save(t)}, "not JKS or PEM"},
		{Store{Location: save(t, node.JKS(secret)), Password: wrong}, "password is wrong"},
		{Store{Location: save(t, node.JKS(secret))}, "password is wrong"},
		{Store{Location: save(t, node.JKS(secret)[:200]), Password: secret}, "damaged"},
		{Store{Location: save(t, jksOf(t, wrong, node)), Password: secret}, "ssl.key.password"},
		{Store{Location: save(t, jksOf(t, secret, node, other)), Password: secret}, "more than one private key"},
		{Store{Location: save(t, ca.JKS(secret)), Password: secret}, "no private key"},
		{Store{Location: save(t, node.PKCS12(secret)), Password: wrong}, "password is wrong"},
		{Store{Location: save(t, node.CertificatePEM())}, "no private key"},
		{Store{Location: save(t, node.KeyPEM(), other.CertificatePEM())}, "no certificate for its private key"},
		{Store{Location: save(t, node.PEM(), other.PEM())}, "more than one private key"},
		{Store{Location: save(t, encryptedKey(node), node.CertificatePEM())}, "ssl.key.password"},
		{Store{Location: save(t, encryptedKey(node), node.CertificatePEM()), KeyPassword: wrong}, "ssl.key.password"},
		{Store{Text: string(node.PEM()[:100])}, "has no end"},
		{Store{Text: "-----BEGIN PRIVATE KEY-----" + secret + "!-----END PRIVATE KEY-----"}, "not base64"},
		{Store{Text: "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n-----END RSA PRIVATE KEY-----"}, "openssl pkcs8"},
	} {
		test.store.Key = "the.key"
		_, err := test.store.identity()
		check(test, err)
	}
	for _, test := range []refusal{
		{Store{Location: save(t, ca.JKS(secret)), Password: wrong}, "password is wrong"},
		{Store{Location: save(t, ca.JKS(secret)[:100])}, "no certificate"},
		{Store{Location: save(t, ca.PKCS12(secret)), Password: wrong}, "password is wrong"},
		{Store{Location: save(t, node.KeyPEM())}, "no certificate"},
	} {
		test.store.Key = "the.key"
		_, err := test.store.Authorities()
		check(test, err)
	}
}
