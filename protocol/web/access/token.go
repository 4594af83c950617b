package access

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"golang.org/x/crypto/chacha20poly1305"
)

// A token is its user's credentials and its expiry, encrypted under the cluster's key. Each use checks
// the password again, so no node keeps a list of tokens, a token ends with its password, and the key
// alone lets nobody in. docs/reference/formats/tokens.md has the layout.
const (
	tokenPrefix = "tarn1."
	// tokenPadding is what the plain text is rounded up to, so that it does not tell a password's length.
	tokenPadding = 128
	fixedBytes   = 8 + 4 + 4
)

var (
	errBadToken     = errors.New("the bearer token was not issued by this cluster")
	errExpiredToken = errors.New("the bearer token has expired")
)

func sealToken(key []byte, of credentials, expiry time.Time) (string, error) {
	aead, err := chacha20poly1305.NewX(key)
	if err != nil {
		return "", err
	}
	plain := binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli()))
	plain = binary.BigEndian.AppendUint32(plain, uint32(len(of.user)))
	plain = binary.BigEndian.AppendUint32(plain, uint32(len(of.password)))
	plain = append(plain, of.user+of.password...)
	plain = append(plain, make([]byte, tokenPadding-len(plain)%tokenPadding)...)
	nonce := make([]byte, aead.NonceSize())
	rand.Read(nonce)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(aead.Seal(nonce, nonce, plain, []byte(tokenPrefix))), nil
}

func openToken(key []byte, token string, now time.Time) (credentials, error) {
	text, ours := strings.CutPrefix(token, tokenPrefix)
	sealed, decodeErr := base64.RawURLEncoding.Strict().DecodeString(text)
	aead, err := chacha20poly1305.NewX(key)
	if !ours || decodeErr != nil || err != nil || len(sealed) < aead.NonceSize() {
		return credentials{}, errBadToken
	}
	plain, err := aead.Open(nil, sealed[:aead.NonceSize()], sealed[aead.NonceSize():], []byte(tokenPrefix))
	if err != nil || len(plain) < fixedBytes {
		return credentials{}, errBadToken
	}
	userEnd := fixedBytes + int64(binary.BigEndian.Uint32(plain[8:]))
	end := userEnd + int64(binary.BigEndian.Uint32(plain[12:]))
	if end > int64(len(plain)) {
		return credentials{}, errBadToken
	}
	if now.UnixMilli() >= int64(binary.BigEndian.Uint64(plain)) {
		return credentials{}, errExpiredToken
	}
	return credentials{user: string(plain[fixedBytes:userEnd]), password: string(plain[userEnd:end])}, nil
}
