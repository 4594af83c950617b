// Package peers finds and runs the real programs that Tarn is tested and measured against.
//
// install.sh puts them in .tools/ at pinned versions. A peer that is missing is an error that says
// how to install it, never a reason to skip. MinIO is started by storage/object/miniotest.
package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// Root returns the top folder of the repository that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not in the repository")
}

// Tarn returns the path of the tarn binary: $TARN_BINARY, or else bin/tarn, built afresh.
func Tarn(ctx context.Context) (string, error) {
	if binary := os.Getenv("TARN_BINARY"); binary != "" {
		return binary, nil
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, "bin", "tarn")
	build := Command(ctx, "go", "build", "-o", binary, "./cmd/tarn")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build tarn: %w\n%s", err, output)
	}
	return binary, nil
}

// Command is exec.CommandContext for a process that, on Linux, cannot outlive this one.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	dieWithParent(cmd)
	return cmd
}

// Kcat prepares a run of kcat. Like the other constructors of commands here, it reports a missing
// peer when the command is started.
func Kcat(ctx context.Context, args ...string) *exec.Cmd {
	return Command(ctx, "kcat", args...)
}

// Python prepares a run of a Python that has confluent-kafka and kafka-python.
func Python(ctx context.Context, args ...string) *exec.Cmd {
	python, err := installed("python", "bin", "python")
	return failing(Command(ctx, python, args...), err)
}

// Lakehouse prepares a run of a Python that has PyIceberg, and DuckDB with its Iceberg extension.
func Lakehouse(ctx context.Context, args ...string) *exec.Cmd {
	python, err := installed("lakehouse", "bin", "python")
	return failing(Command(ctx, python, args...), err)
}

// Node prepares a run of Node.js that can require KafkaJS.
func Node(ctx context.Context, args ...string) *exec.Cmd {
	modules, err := installed("node", "node_modules")
	cmd := Command(ctx, "node", args...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	return failing(cmd, err)
}

// Promtool prepares a run of Prometheus's checker of rules.
func Promtool(ctx context.Context, args ...string) *exec.Cmd {
	promtool, err := installed("promtool", "usr", "bin", "promtool")
	return failing(Command(ctx, promtool, args...), err)
}

// FreeAddresses returns n different loopback addresses on which nothing listens at present.
func FreeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("pick a port: %w", err)
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

// installed returns a path inside a peer's folder.
func installed(peer string, elements ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".tools", peer, filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w: run test/internal/peers/install.sh %s", err, peer)
	}
	return path, nil
}

func failing(cmd *exec.Cmd, err error) *exec.Cmd {
	if err != nil {
		cmd.Err = err
	}
	return cmd
}
