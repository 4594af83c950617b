package gcs

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/tarnlog/tarn/storage/object/remote"
)

const (
	scope        = "https://www.googleapis.com/auth/devstorage.read_write"
	tokenTimeout = 10 * time.Second
)

// defaultCredentials returns access tokens from where Google's own tools look: the file that
// GOOGLE_APPLICATION_CREDENTIALS names, that of gcloud, or the metadata server. It looks anew for each
// token, so a key file may be replaced while the node runs.
func defaultCredentials(transport http.RoundTripper) *remote.Credentials[string] {
	web := &http.Client{Transport: transport, Timeout: tokenTimeout}
	return remote.NewCredentials(func(ctx context.Context) (string, time.Time, error) {
		found, err := google.FindDefaultCredentials(context.WithValue(ctx, oauth2.HTTPClient, web), scope)
		if err != nil {
			return "", time.Time{}, fmt.Errorf("find Google credentials: %w", err)
		}
		token, err := found.TokenSource.Token()
		if err != nil {
			return "", time.Time{}, fmt.Errorf("get a token from Google: %w", err)
		}
		return token.AccessToken, token.Expiry, nil
	})
}
