package peers

import (
	"context"
	"os/exec"
)

// FakeGCS prepares a run of fake-gcs-server, an emulator of Google Cloud Storage.
func FakeGCS(ctx context.Context, args ...string) *exec.Cmd {
	server, err := installed("fake-gcs", "fake-gcs-server")
	return failing(Command(ctx, server, args...), err)
}

// Azurite prepares a run of Microsoft's emulator of Azure Blob Storage.
func Azurite(ctx context.Context, args ...string) *exec.Cmd {
	script, err := installed("azurite", "node_modules", ".bin", "azurite-blob")
	return failing(Command(ctx, "node", append([]string{script, "--disableTelemetry"}, args...)...), err)
}
