package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync/atomic"
	"syscall"
	"testing/synctest"

	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
)

var errKilled = errors.New("killed")

// guest is one run of a node in a simulation.
//
// Goroutines can be neither killed nor stopped. So a kill waits for an instant in which nothing runs,
// copies the node's files as they then are, and unplugs it. The next run starts on the copy, while this
// one shuts down unheard on the original. A pause holds all its traffic back, but its timers run on.
type guest struct {
	node *Node
	host *host
	dir  string
	log  *os.File
	stop context.CancelFunc

	over  atomic.Bool
	ended chan error // Gets one value, from whoever has set over.
}

func (s *simulation) launch(n *Node, log *os.File) (process, error) {
	ctx, stop := context.WithCancel(context.Background())
	g := &guest{node: n, host: s.newHost(), dir: n.DataDir(), log: log, stop: stop, ended: make(chan error, 1)}
	go func() {
		defer log.Close()
		err := g.run(ctx)
		if g.over.Swap(true) {
			_ = os.RemoveAll(g.dir) // It was killed, and nobody looks at the original again.
			return
		}
		if err != nil {
			fmt.Fprintln(log, "tarn:", err)
		}
		g.host.unplug()
		g.ended <- err
	}()
	return g, nil
}

// run does what `tarn broker` and `tarn compactor` do.
func (g *guest) run(ctx context.Context) error {
	log := node.NewLog(g, false, false)
	sources := settings.Sources{File: g.node.propertiesPath()}
	if g.node.command == "compactor" {
		sources.Flags = []string{"process.roles=compactor"}
	}
	values, err := node.LoadSettings(sources, log)
	if err != nil {
		return err
	}
	dial := func(_ context.Context, _, address string) (net.Conn, error) {
		return g.host.dial(g.node.Party(), address)
	}
	for startedBefore := true; ; {
		started, err := g.runOnce(ctx, values, node.Options{Log: log, Listen: g.host.listen, Dial: dial})
		_, damaged := errors.AsType[quorum.DamageError](err)
		if !damaged || ctx.Err() != nil || !started && !startedBefore {
			return err
		}
		startedBefore = started
		log.Error().Err(err).Msg("the node starts again")
	}
}

func (g *guest) runOnce(ctx context.Context, values *settings.Values, options node.Options) (started bool, err error) {
	running, err := node.Start(ctx, values, options)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	select {
	case cause := <-running.Failed():
		return true, errors.Join(cause, running.Close())
	case <-ctx.Done():
	}
	if g.over.Load() {
		return true, running.Close()
	}
	return true, running.Stop()
}

// Write adds to the log, unless the node has been killed.
func (g *guest) Write(line []byte) (int, error) {
	if g.over.Load() {
		return len(line), nil
	}
	return g.log.Write(line)
}

func (g *guest) wait() error { return <-g.ended }

func (g *guest) signal(signal syscall.Signal) {
	switch signal {
	case syscall.SIGSTOP, syscall.SIGCONT:
		g.host.setPaused(signal == syscall.SIGSTOP)
	case syscall.SIGTERM:
		g.stop()
	case syscall.SIGQUIT:
		_ = pprof.Lookup("goroutine").WriteTo(g, 1) // Those of every node, as they cannot be told apart.
		g.kill()
	default:
		g.kill()
	}
}

func (g *guest) kill() {
	g.host.stillness <- struct{}{}
	defer func() { <-g.host.stillness }()
	synctest.Wait()
	if g.over.Swap(true) {
		return
	}
	n := g.node
	n.kills++
	n.data = filepath.Join(n.volume, fmt.Sprint("data-", n.kills))
	if err := copyFiles(n.data, g.dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		n.lab.History.Trouble(n.String(), "unsettled", "the lab cannot copy its files: %v", err)
	}
	g.host.unplug()
	g.stop()
	g.ended <- errKilled
}
