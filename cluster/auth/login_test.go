package auth

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
)

var everyMechanism = []Mechanism{Plain, ScramSHA256, ScramSHA512}

func accountOf(password string) Account {
	return Account{
		ScramSHA256: must(ScramSHA256.FromPassword(password, newSalt(), MinIterations)),
		ScramSHA512: must(ScramSHA512.FromPassword(password, newSalt(), MinIterations)),
	}
}

// admitting returns a listener that knows one user, by every mechanism.
func admitting(t *testing.T, user string) *Listener {
	l := listenerWith(t, ListenerConfig{Protocol: SASLPlaintext, Mechanisms: everyMechanism, PlainUsers: map[string]string{user: secret}})
	users := Users{Accounts: map[string]Account{user: accountOf(secret)}}
	l.guard.Follow(func() Users { return users })
	return l
}

// logIn runs franz-go's side of an exchange against ours. edit may change each of its messages.
func logIn(t *testing.T, l *Listener, login Login, edit func(string) string) (principal string, err error) {
	exchange := must(l.Begin(login.Mechanism))
	err = login.converse(t.Context(), func(message []byte) (reply []byte, err error) {
		reply, principal, err = exchange.Step([]byte(edit(string(message))))
		return reply, err
	})
	return principal, err
}

func asSent(message string) string { return message }

func TestEachMechanismAdmitsTheRightPasswordAlone(t *testing.T) {
	const user = "a,b=2C é"
	l := admitting(t, user)
	for _, m := range everyMechanism {
		require.Equal(t, "User:"+user, must(logIn(t, l, Login{Mechanism: m, User: user, Password: secret}, asSent)))
		for _, login := range []Login{{Mechanism: m, User: user, Password: secret + "x"}, {Mechanism: m, User: "nobody", Password: secret}} {
			principal, err := logIn(t, l, login, asSent)
			require.Equal(t, errBadLogin, err, login)
			require.Empty(t, principal)
		}
	}
	_, err := l.Begin("GSSAPI")
	require.ErrorContains(t, err, `[PLAIN SCRAM-SHA-256 SCRAM-SHA-512], but not "GSSAPI"`)
}

// The exchange is the example of RFC 7677.
func TestSCRAMAgreesWithItsRFC(t *testing.T) {
	const nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	credential := must(ScramSHA256.FromPassword("pencil", must(base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")), 4096))
	s := &scramExchange{mechanism: ScramSHA256, lookUp: func(string) []Credential { return []Credential{credential} }}
	must(s.challenge("n,,n=user,r=rOprNGfwEbeRWgbNEkqO"))
	s.transcript, s.nonce = strings.Replace(s.transcript, s.nonce, nonce, 1), nonce
	require.Equal(t, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=",
		string(must(s.verify("c=biws,r="+nonce+",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="))))
}

func TestAMessageThatWasChangedOrRepeatedAdmitsNobody(t *testing.T) {
	l := admitting(t, "ada")
	for _, test := range []struct {
		mechanism       Mechanism
		from, to, cause string
	}{
		{Plain, "^", "root", "authorization id"},
		{Plain, "ada\x00.*", "nobody\x00", "malformed"},
		{Plain, "$", "\x00", "malformed"},
		{ScramSHA256, "^n,,", "p=tls-unique,,", "channel binding"},
		{ScramSHA256, "^n,,", "n,a=root,", "authorization id"},
		{ScramSHA256, "^n,,", "y,,", "header"},
		{ScramSHA256, "n=ada", "n=a=da", "a user and a nonce"},
		{ScramSHA256, "^n,.*", "$0,tokenauth=true", "delegation tokens"},
		{ScramSHA256, "^n,.*", "$0,x=y", "password is wrong"},
		{ScramSHA256, ",p=", "x,p=", "nonce"},
		{ScramSHA256, ",p=.*", ",p=", "proof"},
	} {
		principal, err := logIn(t, l, Login{Mechanism: test.mechanism, User: "ada", Password: secret}, func(message string) string {
			return regexp.MustCompile(test.from).ReplaceAllString(message, test.to)
		})
		require.ErrorContains(t, err, test.cause, test)
		require.Empty(t, principal)
	}

	var heard []string
	login := Login{Mechanism: ScramSHA512, User: "ada", Password: secret}
	must(logIn(t, l, login, func(message string) string { heard = append(heard, message); return message }))
	again := must(l.Begin(ScramSHA512))
	_, _, err := again.Step([]byte(heard[0]))
	require.NoError(t, err)
	_, _, err = again.Step([]byte(heard[1]))
	require.ErrorContains(t, err, "nonce")
}

func TestAnUnknownUserIsChallengedLikeAKnownOne(t *testing.T) {
	l := admitting(t, "ada")
	salt := func(user string) string { return string(l.credentials(user, ScramSHA256)[0].Salt) }
	require.Equal(t, salt("nobody"), salt("nobody"))
	require.NotEqual(t, salt("nobody"), salt("another"))
	for _, user := range []string{"ada", "nobody"} {
		require.Regexp(t, "^[A-Z2-7]{26}$", salt(user))
	}
}

func TestAControllerListenerAdmitsNodesBeforeRaftHasUsers(t *testing.T) {
	ca := certstest.NewAuthority()
	config := ListenerConfig{
		Protocol: SASLSSL, Quorum: true, TLS: storesOf(t, ca.Issue("node"), ca, ClientAuthRequired),
		Mechanisms: []Mechanism{ScramSHA512}, Login: Login{Mechanism: ScramSHA512, User: "node", Password: "own"},
	}
	server := listenerWith(t, config)
	server.guard.InitialUsers = map[string]Account{"first": accountOf("initial")}
	admits := func(user, password string) bool {
		config.Login = Login{Mechanism: ScramSHA512, User: user, Password: password}
		m := meet(t, server, listenerWith(t, config).DialLink)
		if m.dialErr != nil {
			require.ErrorContains(t, m.dialErr, errBadLogin.Error())
			require.Error(t, m.acceptErr)
		}
		return m.principal == "User:"+user
	}
	require.True(t, admits("node", "own"))
	require.True(t, admits("first", "initial"))
	require.False(t, admits("node", "initial"))
	require.False(t, admits("first", "own"))

	server.Quorum = false
	require.False(t, admits("node", "own") || admits("first", "initial"), "a listener for clients knows only stored users")

	server.Quorum = true
	stored := Users{Accounts: map[string]Account{"node": accountOf("new")}, Seeded: map[string]bool{"first": true}}
	server.guard.Follow(func() Users { return stored })
	require.True(t, admits("node", "own") && admits("node", "new"), "the nodes' password changes one node at a time")
	require.False(t, admits("first", "initial"), "she was deleted")
}

func TestAPasswordIsCheckedAgainstClientsListenersAndStoredUsers(t *testing.T) {
	l := admitting(t, "ada")
	l.PlainUsers = map[string]string{"bob": "plain"}
	l.guard.listeners["C"] = &Listener{ListenerConfig: ListenerConfig{Quorum: true, PlainUsers: map[string]string{"node": "inside"}}}
	for login, want := range map[[2]string]string{
		{"ada", secret}: "User:ada", {"bob", "plain"}: "User:bob", {"ada", "plain"}: "", {"node", "inside"}: "", {"nobody", ""}: "", {"", ""}: "",
	} {
		principal, ok := l.guard.CheckPassword(login[0], login[1])
		require.Equal(t, want, principal, login)
		require.Equal(t, want != "", ok, login)
	}
}
