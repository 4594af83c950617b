package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/test/chaos/history"
)

// Losses counts the times that every disk has been lost.
func (l *Lab) Losses() int64 { return l.losses.Load() }

// LoseEverything kills every node, wipes every disk, runs `tarn recover` on a voter and starts the
// nodes again. Nobody else may start, stop or pause a node meanwhile.
func (l *Lab) LoseEverything(ctx context.Context, voter *Node) error {
	loss := history.Op{Kind: history.Loss, Client: voter.String(), Start: l.History.Now(), Outcome: history.OK}
	Kill(l.Members()...)
	for _, n := range l.Members() {
		l.Network.Cut(n.Party()) // So no answer of the lost cluster arrives after the loss has ended.
		if err := n.Wipe(); err != nil {
			return err
		}
	}
	// A copy of the metadata that landed after the recovery would say that the lost cluster still runs.
	if err := Await(ctx, l.Store.idle); err != nil {
		return err
	}
	// The command meets the store's faults, and an operator would try again.
	var report []byte
	err := Await(ctx, func() (err error) {
		report, err = l.runRecover(ctx, "--config", voter.propertiesPath(), "--json")
		return err
	})
	if err != nil {
		return err
	}
	if err := l.noteRestored(report); err != nil {
		return err
	}
	l.History.Add(loss)
	l.losses.Add(1)
	for _, n := range l.Members() {
		err = errors.Join(err, n.Start())
	}
	return err
}

// noteRestored records how much of each copied partition a recovery's report says that it has.
func (l *Lab) noteRestored(report []byte) error {
	var recovered node.Recovered
	if err := json.Unmarshal(report, &recovered); err != nil {
		return fmt.Errorf("read the report of tarn recover: %w", err)
	}
	for _, topic := range recovered.Topics {
		for _, copied := range topic.Copied {
			p := history.Partition{Topic: topic.Name, Index: copied.Partition}
			l.History.Add(history.Op{Kind: history.Restored, Client: "recovery", Partition: p, Offset: copied.EndOffset, Outcome: history.OK})
		}
	}
	return nil
}

// ConfirmRecovery runs `tarn recover --confirm` until it succeeds, or ctx or Patience ends.
func (l *Lab) ConfirmRecovery(ctx context.Context) error {
	return Await(ctx, func() error {
		flags := []string{"--confirm", "--bootstrap-server", l.Nodes[rand.IntN(Brokers)].direct}
		if l.security != nil {
			flags = append(flags, "--command-config", l.security.adminFile)
		}
		_, err := l.runRecover(ctx, flags...)
		return err
	})
}

// runRecover runs `tarn recover` once, and adds what it prints to recover.log. It returns its standard output.
func (l *Lab) runRecover(ctx context.Context, flags ...string) ([]byte, error) {
	log, err := os.OpenFile(filepath.Join(l.config.Dir, "recover.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	fmt.Fprintf(log, "--- %.1f s into the run: %s\n", l.History.Now().Seconds(), strings.Join(flags, " "))
	cmd := exec.CommandContext(ctx, l.config.Binary, append([]string{"recover"}, flags...)...)
	cmd.Env, cmd.SysProcAttr = environment(), DieWithParent()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = io.MultiWriter(log, &output), log
	if err := cmd.Run(); err != nil {
		// Not wrapped, or the harness would take it for the exit of a child harness.
		return nil, fmt.Errorf("tarn recover %s: %s; see recover.log", flags[0], err.Error())
	}
	return output.Bytes(), nil
}

// AwaitRecovered confirms the last recovery, if there was one, and waits until every voter is back.
func (l *Lab) AwaitRecovered(ctx context.Context) error {
	if l.Losses() == 0 {
		return nil
	}
	if err := l.ConfirmRecovery(ctx); err != nil {
		return err
	}
	return Await(ctx, l.hasAllVoters)
}
