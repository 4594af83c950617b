package auth

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
)

func FuzzJAASAndInitialUsersKeepAnyQuotedPassword(f *testing.F) {
	f.Add(PlainModule + ` required /* c */ username=a password='b\101\n' "user_c"="d"; // e`)
	f.Add(`SCRAM-SHA-256=[name=a,password="b,c",iterations=4096];SCRAM-SHA-512=[name=a,salt=YQ==,saltedpassword=YQ==]`)
	f.Add(`\"`)
	f.Fuzz(func(t *testing.T, text string) {
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
		jaas, err := ParseJAAS(fmt.Sprintf(`%s required password="%s" "user_%[2]s"=x;`, ScramModule, quote(text)))
		require.NoError(t, err)
		require.Equal(t, JAAS{Module: ScramModule, Password: text, Users: map[string]string{text: "x"}}, jaas)
		_, fields, ok := (&scanner{rest: `SCRAM-SHA-256=[password="` + quote(text) + `"]`}).userEntry()
		require.True(t, ok)
		require.Equal(t, map[string]string{"password": text}, fields)

		if jaas, err := ParseJAAS(text); err == nil {
			require.Contains(t, []string{PlainModule, ScramModule}, jaas.Module)
		}
		users, _ := ParseInitialUsers(text[:min(len(text), 1024)]) // Each entry takes milliseconds.
		for name, account := range users {
			require.NotEmpty(t, name)
			for mechanism, c := range account {
				require.Len(t, c.StoredKey, mechanism.KeyBytes())
				require.True(t, len(c.Salt) > 0 && MinIterations <= c.Iterations && c.Iterations <= MaxIterations)
			}
		}
	})
}

func FuzzAnySubjectIsMappedToANameOrRefused(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),CN=(?<b>.*)$/$1\/${b}$9/L, DEFAULT`, subjectOf(commonName("a"), commonName(" b,c ")), "a,CN=b")
	f.Add("RULE:.*//", subjectOf(append(commonName(1), commonName("é")...)), `\`)
	f.Fuzz(func(t *testing.T, text string, subject []byte, value string) {
		rules, err := ParseMappingRules(text)
		if err != nil {
			require.Empty(t, rules)
		}
		if principal, err := rules.PrincipalOf(&x509.Certificate{RawSubject: subject}); err == nil {
			require.Greater(t, len(principal), len("User:"))
		}
		// No value can pass for more than one attribute.
		name := must(distinguishedName(subjectOf(commonName(strings.ToValidUTF8(value, "")))))
		require.False(t, strings.ContainsAny(strings.NewReplacer(`\\`, "", `\,`, "", `\+`, "", `\=`, "").Replace(strings.TrimPrefix(name, "CN=")), ",+="), name)
	})
}

func FuzzNoMessagesLogInWithoutThePassword(f *testing.F) {
	f.Add([]byte("\x00ada\x00guess"), []byte("S\x00\x02ab"))
	f.Add([]byte("n,a=ada,n=ada,r=x,e=f"), []byte("c=bixhPWFkYSw=,r=NONCE,p="+strings.Repeat("A", 43)+"="))
	f.Add([]byte("y,,n=a=2C=3D,r=x"), []byte("E\x00\x01x"))
	f.Add([]byte{}, []byte("\x00\x00\x00\x0a\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x14"+strings.Repeat("\x00", 20)))
	password := string(newSalt())
	guard := &Guard{decoyKey: newSalt()}
	users := Users{Accounts: map[string]Account{"ada": accountOf(password)}}
	guard.Follow(func() Users { return users })
	l := &Listener{guard: guard, ListenerConfig: ListenerConfig{Mechanisms: everyMechanism, PlainUsers: map[string]string{"ada": password}}}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, mechanism := range everyMechanism {
			exchange := must(l.Begin(mechanism))
			_, principal, err := exchange.Step(first)
			if scram, ok := exchange.(*scramExchange); ok && err == nil {
				require.Empty(t, principal)
				_, principal, err = exchange.Step(bytes.Replace(second, []byte("NONCE"), []byte(scram.nonce), 1))
			}
			require.Error(t, err)
			require.Empty(t, principal)
		}

		// The same bytes, as a controller listener and a broker that was dialled would send them.
		if token, err := readToken(bytes.NewReader(second)); err == nil {
			var written bytes.Buffer
			require.NoError(t, writeToken(&written, tokenTag, token))
			require.True(t, bytes.HasPrefix(second, written.Bytes()))
		}
		_, err := Login{Mechanism: ScramSHA256, User: "ada", Password: password}.LogIn(t.Context(), struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(second), io.Discard})
		require.Error(t, err, "a server proves that it knows the password too")
	})
}

func FuzzPEMGivesAKeyWithItsCertificateOrAnError(f *testing.F) {
	ca := certstest.NewAuthority()
	node := ca.Issue("node")
	f.Add(string(slices.Concat(ca.PEM(), node.PEM())))
	f.Add(strings.ReplaceAll(string(node.PEM()), "\n", " "))
	f.Add(string(encryptedKey(node)))
	f.Add(string(block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(node.Key)))) + pemOpening)
	f.Fuzz(func(t *testing.T, text string) {
		store := Store{Text: text}
		pool, trustErr := store.Authorities()
		require.Equal(t, trustErr == nil, pool != nil)
		if identity, err := store.identity(); err == nil {
			require.NoError(t, trustErr)
			require.Equal(t, identity.Leaf.Raw, identity.Certificate[0])
		}
	})
}
