package tarntest

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const readyPollInterval = 10 * time.Millisecond

// process is a node that runs as `tarn broker`.
type process struct {
	id     int
	url    string
	cmd    *exec.Cmd
	exited chan struct{} // Closed once err is set.
	err    error
}

func startProcess(m *member, binary, url string) (runner, error) {
	args := []string{"broker"}
	for key, value := range m.settings {
		args = append(args, "--set", key+"="+value)
	}
	p := &process{id: m.id, url: url, cmd: exec.Command(binary, args...), exited: make(chan struct{})}
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KAFKA_") })
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = &m.log, &m.log, dieWithParent()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.err = p.cmd.Wait()
	}()
	return p, nil
}

func (p *process) awaitReady() error {
	anyCertificate := &tls.Config{InsecureSkipVerify: true} // The probe sends no secret, and stays on loopback.
	client := &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: anyCertificate}}
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		if response, err := client.Get(p.url + "/readyz"); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-p.exited:
			return fmt.Errorf("node %d exited while starting: %w", p.id, p.err)
		case <-time.After(readyPollInterval):
		}
	}
	return fmt.Errorf("node %d is not ready after %v", p.id, startTimeout)
}

func (p *process) stop(handOver bool) error {
	select {
	case <-p.exited:
		return fmt.Errorf("node %d exited by itself: %w", p.id, p.err)
	default:
	}
	if !handOver {
		p.kill()
		return nil
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // If it has just exited, its status tells.
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.exited:
	case <-time.After(startTimeout):
		p.kill()
	}
	if p.err != nil {
		return fmt.Errorf("node %d did not stop cleanly: %w", p.id, p.err)
	}
	return nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Kill ends nodes with SIGKILL, all at once. It needs the Binary option, as do Pause, Resume and PID.
func (c *Cluster) Kill(ids ...int) {
	c.t.Helper()
	for _, id := range ids {
		c.check(c.process(id).cmd.Process.Kill())
	}
	for _, id := range ids {
		c.process(id).kill()
		c.members[id-1].running = nil
	}
}

// Pause freezes a node with SIGSTOP. Its connections stay open.
func (c *Cluster) Pause(id int) {
	c.t.Helper()
	c.check(c.process(id).cmd.Process.Signal(syscall.SIGSTOP))
	c.check(awaitStopped(c.PID(id)))
}

// Resume lets a paused node go on.
func (c *Cluster) Resume(id int) {
	c.t.Helper()
	c.check(c.process(id).cmd.Process.Signal(syscall.SIGCONT))
}

// PID returns a node's process id.
func (c *Cluster) PID(id int) int {
	c.t.Helper()
	return c.process(id).cmd.Process.Pid
}

func (c *Cluster) process(id int) *process {
	c.t.Helper()
	p, ok := c.members[id-1].running.(*process)
	if !ok {
		c.t.Fatalf("tarntest: node %d is down, or the cluster was started without the Binary option", id)
	}
	return p
}
