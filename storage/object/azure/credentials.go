package azure

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/tarnlog/tarn/storage/object/remote"
)

const scope = "https://storage.azure.com/.default"

// tokens is an azcore.TokenCredential for which no request waits while there is a valid token.
type tokens struct {
	held *remote.Credentials[azcore.AccessToken]
}

func (t tokens) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return t.held.Get(ctx)
}

// defaultCredentials returns tokens from where Azure's own tools look: a service principal in the environment,
// a workload identity, a managed identity, or Azure's command-line tools.
func defaultCredentials(transport http.RoundTripper) tokens {
	chain := sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) {
		options := azcore.ClientOptions{Transport: direct{transport: transport}}
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options})
	})
	return tokens{remote.NewCredentials(func(ctx context.Context) (token azcore.AccessToken, ends time.Time, err error) {
		source, err := chain()
		if err == nil {
			token, err = source.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
		}
		if err != nil {
			// The library's message has a line for each source.
			return token, ends, fmt.Errorf("get a token from Azure: %s", strings.Join(strings.Fields(err.Error()), " "))
		}
		return token, token.ExpiresOn, nil
	})}
}
