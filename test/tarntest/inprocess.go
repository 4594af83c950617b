package tarntest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
)

const startTimeout = time.Minute

// inProcess is a node that runs inside the test.
type inProcess struct {
	id      int
	cancel  context.CancelFunc
	started chan struct{} // Closed once node or err is set.
	node    *node.Node
	err     error
}

func startInProcess(m *member, config config) (runner, error) {
	awaitReleased(m.settings)
	log := node.NewLog(&m.log, true, false)
	var sources settings.Sources
	for key, value := range m.settings {
		sources.Flags = append(sources.Flags, key+"="+value)
	}
	values, err := node.LoadSettings(sources, log)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &inProcess{id: m.id, cancel: cancel, started: make(chan struct{})}
	go func() {
		defer close(p.started)
		p.node, p.err = node.Start(ctx, values, node.Options{Log: log, Dev: true, WrapStore: config.wrapStore})
	}()
	return p, nil
}

func (p *inProcess) awaitReady() error {
	select {
	case <-p.started:
		return p.err
	case <-time.After(startTimeout):
		return fmt.Errorf("node %d is not ready after %v", p.id, startTimeout)
	}
}

func (p *inProcess) stop(handOver bool) error {
	p.cancel()
	if <-p.started; p.node == nil {
		return nil
	}
	var failure error
	select {
	case failure = <-p.node.Failed():
	default:
	}
	if handOver {
		return errors.Join(failure, p.node.Stop())
	}
	return errors.Join(failure, p.node.Close())
}
