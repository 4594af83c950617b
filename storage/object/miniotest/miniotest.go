// Package miniotest runs a real MinIO server on loopback, for tests and benchmarks.
//
// The binary is $TARN_MINIO, else .tools/minio/bin/minio at the root of the repository. If it is
// missing, that is a failure and never a reason to skip.
package miniotest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tarnlog/tarn/storage/object/s3"
)

const (
	startTimeout = time.Minute
	pollInterval = 50 * time.Millisecond
	// launchAttempts allows for another process taking the port between its choice and its use.
	launchAttempts = 3
)

var errExited = errors.New("MinIO exited")

// Start runs a server until the test ends, and returns the way to its one, empty bucket.
func Start(t testing.TB) s3.Config {
	t.Helper()
	server, err := Launch(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server.Config
}

// Server is a running MinIO.
type Server struct {
	Config s3.Config

	dir     string
	process *os.Process
	exited  chan struct{}
}

// Launch starts a server with its data and log in dir, and returns once its bucket exists. The
// context covers only the start: the caller must call Stop.
func Launch(ctx context.Context, dir string) (*Server, error) {
	for attempt := 1; ; attempt++ {
		address, err := freeAddress()
		if err != nil {
			return nil, err
		}
		s := &Server{dir: dir, Config: s3.Config{
			Bucket: "tarn", Region: "us-east-1", Endpoint: "http://" + address,
			AccessKey: "minio-access-key", SecretKey: rand.Text(), PathStyle: true,
		}}
		if err = s.Restart(ctx); err == nil {
			return s, nil
		}
		if !errors.Is(err, errExited) || attempt == launchAttempts {
			return nil, err
		}
	}
}

// Stop kills the server and waits for it to go. Its data stays. Stopping it twice does nothing.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Kill() // It fails only if the process has already gone.
		<-s.exited
		s.process = nil
	}
}

// Restart stops the server if it runs, and starts it at the same address with the same data.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	logPath := filepath.Join(s.dir, "minio.log")
	if err := s.spawn(logPath); err != nil {
		return fmt.Errorf("start MinIO (set TARN_MINIO, or install it with make compat): %w", err)
	}
	if err := s.awaitBucket(ctx); err != nil {
		s.Stop()
		output, _ := os.ReadFile(logPath)
		return fmt.Errorf("start MinIO: %w\n%s", err, output)
	}
	return nil
}

func (s *Server) spawn(logPath string) error {
	binary, err := findBinary()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(binary, "server", "--quiet", "--address", s.Config.Endpoint[len("http://"):],
		"--certs-dir", filepath.Join(s.dir, "certs"), filepath.Join(s.dir, "data"))
	cmd.Env = []string{
		"HOME=" + s.dir, "PATH=" + os.Getenv("PATH"),
		"MINIO_ROOT_USER=" + s.Config.AccessKey, "MINIO_ROOT_PASSWORD=" + s.Config.SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Its log says more than its status.
		close(exited)
	}()
	return nil
}

func (s *Server) awaitBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := s3.MakeBucket(ctx, s.Config)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-s.exited:
			return errExited
		case <-ctx.Done():
			return err
		}
	}
}

func findBinary() (string, error) {
	if binary := os.Getenv("TARN_MINIO"); binary != "" {
		return binary, nil
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, ".tools", "minio", "bin", "minio"), nil
		}
	}
	return "", errors.New("the working directory is not in the repository")
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("pick a port for MinIO: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}
