package access

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
)

// providerTokenOf returns a request's token, if it has one that is not the cluster's own. A browser can
// only ask for a user and a password, so a password without a user counts as a token too.
func providerTokenOf(r *http.Request) (token string, found bool) {
	if user, password, basic := r.BasicAuth(); basic {
		return strings.TrimSpace(password), user == ""
	}
	header := r.Header.Get("Authorization")
	scheme, token, _ := strings.Cut(header, " ")
	token = strings.TrimSpace(token)
	return token, strings.EqualFold(scheme, "Bearer") && header != noToken && !strings.HasPrefix(token, tokenPrefix)
}

func (g *Gate) checkProviderToken(r *http.Request, token string) (principal string, err error) {
	if g.tooExposed(r) {
		return "", errInTheClear
	}
	principal, err = g.config.ProviderToken(token)
	if errors.Is(err, oauth.ErrUnavailable) {
		return "", fmt.Errorf("%w: %w", errUnavailable, err)
	}
	if err != nil {
		g.config.Log.Warn().Err(err).Str("client", r.RemoteAddr).Msg("an HTTP request failed to authenticate")
		time.Sleep(failureDelay)
	}
	return principal, err
}
