package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The login modules that sasl.jaas.config may name.
const (
	PlainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	ScramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"
	OAuthModule = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
)

// JAAS is a value of sasl.jaas.config.
type JAAS struct {
	Module string
	// User and Password are what to log in with.
	User, Password string
	// Users are those whom a listener admits by PLAIN: the options user_NAME.
	Users map[string]string
	// Options are those of OAuthModule, and nil for the others.
	Options map[string]string
}

// ParseJAAS reads `Module flag name="value" ...;`. Its errors complete the sentence "the value ...",
// and quote nothing, since a slip can make any part of it a password.
func ParseJAAS(text string) (JAAS, error) {
	s := &scanner{rest: text}
	module, _ := s.value(jaasStops)
	if module != PlainModule && module != ScramModule && module != OAuthModule {
		return JAAS{}, fmt.Errorf("must begin with %s, %s or %s: Tarn has no other login module", PlainModule, ScramModule, OAuthModule)
	}
	if flag, _ := s.value(jaasStops); !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(flag)) {
		return JAAS{}, errors.New("must have required, requisite, sufficient or optional after the login module")
	}
	j := JAAS{Module: module, Users: map[string]string{}}
	if module == OAuthModule {
		j.Options = map[string]string{}
	}
	for count := 1; !s.take(';'); count++ {
		if s.atEnd() {
			return JAAS{}, errors.New("must end with a semicolon")
		}
		name, value, ok := s.option(jaasStops)
		if !ok {
			return JAAS{}, fmt.Errorf(`must have options of the form name="value", which option %d is not`, count)
		}
		switch user, isUser := strings.CutPrefix(name, "user_"); {
		case module == OAuthModule:
			j.Options[name] = value
		case isUser:
			j.Users[user] = value
		case name == "username":
			j.User = value
		case name == "password":
			j.Password = value
		case name == "tokenauth" && strings.EqualFold(value, "true"):
			return JAAS{}, errors.New("must not set tokenauth: Tarn has no delegation tokens")
		}
	}
	if !s.atEnd() {
		return JAAS{}, errors.New("must hold one login module, and nothing after its semicolon")
	}
	return j, nil
}

const (
	spaces    = " \t\r\n\f"
	jaasStops = spaces + `=;"'`
)

// scanner takes apart text that has words, quoted strings and Java's comments.
type scanner struct{ rest string }

func (s *scanner) skipSpace() {
	for {
		switch s.rest = strings.TrimLeft(s.rest, spaces); {
		case strings.HasPrefix(s.rest, "//"):
			_, s.rest, _ = strings.Cut(s.rest, "\n")
		case strings.HasPrefix(s.rest, "/*"):
			_, s.rest, _ = strings.Cut(s.rest[2:], "*/")
		default:
			return
		}
	}
}

func (s *scanner) atEnd() bool {
	s.skipSpace()
	return s.rest == ""
}

func (s *scanner) take(c byte) bool {
	if s.atEnd() || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// option reads name=value.
func (s *scanner) option(stops string) (name, value string, ok bool) {
	if name, ok = s.value(stops + "="); !ok || !s.take('=') {
		return "", "", false
	}
	value, ok = s.value(stops)
	return name, value, ok
}

// value reads a quoted string, or a word that ends before one of stops.
func (s *scanner) value(stops string) (string, bool) {
	if s.atEnd() {
		return "", false
	}
	if quote := s.rest[0]; quote == '"' || quote == '\'' {
		return s.quoted(quote)
	}
	end := strings.IndexAny(s.rest, stops)
	if end < 0 {
		end = len(s.rest)
	}
	word := s.rest[:end]
	s.rest = s.rest[end:]
	return word, word != ""
}

func (s *scanner) quoted(quote byte) (string, bool) {
	var text strings.Builder
	for i := 1; i < len(s.rest); i++ {
		switch c := s.rest[i]; {
		case c == quote:
			s.rest = s.rest[i+1:]
			return text.String(), true
		case c == '\\' && i+1 < len(s.rest):
			escaped, length := unescape(s.rest[i+1:])
			text.WriteString(escaped)
			i += length
		default:
			text.WriteByte(c)
		}
	}
	return "", false
}

// unescape reads what follows a backslash: a control character's letter, an octal number, or itself.
func unescape(text string) (escaped string, length int) {
	if at := strings.IndexByte("abfnrtv", text[0]); at >= 0 {
		return "\a\b\f\n\r\t\v"[at : at+1], 1
	}
	var code rune
	for ; length < min(3, len(text)) && '0' <= text[length] && text[length] <= '7' && code < 0o40; length++ {
		code = 8*code + rune(text[length]-'0')
	}
	if length == 0 {
		return text[:1], 1
	}
	return string(code), length
}
