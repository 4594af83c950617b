package emulator

import (
	"context"
	"encoding/base64"
	"os/exec"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/tarnlog/tarn/test/internal/peers"
)

var azureKey = base64.StdEncoding.EncodeToString([]byte("the emulator's key"))

// Azure is Azurite, with the account "acme". It checks signatures.
var Azure = Kind{
	Name:      "Azurite",
	BucketURL: "abfss://tarn@acme.dfs.core.windows.net",
	command: func(ctx context.Context, port string) *exec.Cmd {
		// The library names a version of the API that is newer than any which Azurite knows.
		cmd := peers.Azurite(ctx, "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--silent", "--skipApiVersionCheck")
		cmd.Env = []string{"AZURITE_ACCOUNTS=acme:" + azureKey}
		return cmd
	},
	makeBucket: func(ctx context.Context, origin string) error {
		client, err := AzureContainer(origin)
		if err == nil {
			_, err = client.Create(ctx, nil)
		}
		return err
	},
	settings: func(origin string) map[string]string {
		return map[string]string{
			"ursa.storage.backend.type":      "AZURE_BLOB",
			"ursa.storage.s3.endpoint":       origin + "/acme",
			"ursa.storage.s3.bucket":         "acme@tarn",
			"ursa.storage.azure.account.key": azureKey,
		}
	},
}

// AzureContainer returns Azure's own client of the bucket.
func AzureContainer(origin string) (*container.Client, error) {
	key, err := container.NewSharedKeyCredential("acme", azureKey)
	if err != nil {
		return nil, err
	}
	var options container.ClientOptions
	options.Retry = policy.RetryOptions{MaxRetries: -1}
	return container.NewClientWithSharedKeyCredential(origin+"/acme/tarn", key, &options)
}
