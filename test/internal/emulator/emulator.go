// Package emulator runs emulators of Google Cloud Storage and Azure Blob Storage on loopback, each with one
// empty bucket in memory. The settings that it gives never look for a cloud's credentials.
package emulator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	startTimeout = time.Minute
	pollInterval = 50 * time.Millisecond
	// launchAttempts allows for another process taking the port between its choice and its use.
	launchAttempts = 3
)

var errExited = errors.New("it exited")

// Kind is what differs between the emulators.
type Kind struct {
	Name string
	// BucketURL is the bucket as query engines name it.
	BucketURL string

	command    func(ctx context.Context, port string) *exec.Cmd
	makeBucket func(ctx context.Context, origin string) error
	settings   func(origin string) map[string]string
}

// Server is a running emulator.
type Server struct {
	Kind
	// Origin is http://host:port.
	Origin string

	kill   context.CancelFunc
	exited chan struct{}
}

// Launch starts an emulator with its log in dir, and returns once its bucket exists. The context covers
// only the start: the caller must call Stop.
func (k Kind) Launch(ctx context.Context, dir string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	logPath := filepath.Join(dir, k.Name+".log")
	for attempt := 1; ; attempt++ {
		s, err := k.spawn(logPath)
		if err != nil {
			return nil, fmt.Errorf("start %s: %w", k.Name, err)
		}
		err = s.awaitBucket(ctx)
		if err == nil {
			return s, nil
		}
		s.Stop()
		if !errors.Is(err, errExited) || attempt == launchAttempts {
			output, _ := os.ReadFile(logPath)
			return nil, fmt.Errorf("start %s: %w\n%s", k.Name, err, output)
		}
	}
}

func (k Kind) spawn(logPath string) (*Server, error) {
	addresses, err := peers.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(addresses[0])
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	life, kill := context.WithCancel(context.Background())
	cmd := k.command(life, port)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(logPath), log, log
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir, "PATH="+os.Getenv("PATH"))
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	s := &Server{Kind: k, Origin: "http://" + addresses[0], kill: kill, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Its log says more than its status.
		close(s.exited)
	}()
	return s, nil
}

func (s *Server) awaitBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := s.makeBucket(ctx, s.Origin)
		if err == nil || !pause.For(ctx, pollInterval) {
			return err
		}
		select {
		case <-s.exited:
			return errExited
		default:
		}
	}
}

// Stop kills the emulator, and waits for it to go.
func (s *Server) Stop() {
	s.kill()
	<-s.exited
}

// Settings returns what leads a node to the bucket, through the server's own origin or that of a proxy.
func (s *Server) Settings(origin string) map[string]string {
	given := s.settings(origin)
	given["ursa.storage.enable"] = "true"
	return given
}

// Open returns the bucket as a node would open it, with some settings changed, each given as key=value.
func (s *Server) Open(changes ...string) (object.Store, error) {
	flags := []string{"log.dirs=unused"}
	for key, value := range s.Settings(s.Origin) {
		flags = append(flags, key+"="+value)
	}
	values, _, err := settings.Load(settings.Sources{Flags: append(flags, changes...)})
	if err != nil {
		return nil, err
	}
	return node.OpenStore(values, nil)
}
