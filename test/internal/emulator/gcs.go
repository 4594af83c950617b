package emulator

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"strings"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// GCS is fake-gcs-server. It checks no credentials.
var GCS = Kind{
	Name:      "fake-gcs-server",
	BucketURL: "gs://tarn",
	command: func(ctx context.Context, port string) *exec.Cmd {
		return peers.FakeGCS(ctx, "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory", "-log-level", "error")
	},
	makeBucket: makeGCSBucket,
	settings: func(origin string) map[string]string {
		return map[string]string{
			"ursa.storage.backend.type":           "GCS",
			"ursa.storage.s3.endpoint":            origin,
			"ursa.storage.s3.bucket":              "tarn",
			"ursa.storage.gcs.credentials.source": "none",
		}
	},
}

func makeGCSBucket(ctx context.Context, origin string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+"/storage/v1/b", strings.NewReader(`{"name":"tarn"}`))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("make the bucket: %s", response.Status)
	}
	return nil
}
