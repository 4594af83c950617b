package workload

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// Besides operations, a driver prints these kinds of line.
const driverStarted, driverStopped history.Kind = "started", "stopped"

// soleAttemptTime is less than a driver's pause before a retry. The libraries hide their retries, so a commit
// that took longer may have had a copy that went unanswered.
const soleAttemptTime = retryPause * 2 / 3

// driverPlan is a driver's one argument, as JSON.
type driverPlan struct {
	// Name begins its clients' names, and is that of its group.
	Name string `json:"name"`
	// Properties are settings for all its clients.
	Properties map[string]string `json:"properties"`
	// Plain is for the idempotent producer and the group, and Transactional for the other two clients.
	Plain         []place `json:"plain"`
	Transactional []place `json:"transactional"`
	// Origin is the history's time 0, in nanoseconds since 1970.
	Origin             int64 `json:"origin_ns"`
	TransactionTimeout int32 `json:"transaction_timeout_ms"`
	// Unexcused is the age below which a transaction must not fail: faults give only errors that the libraries
	// retry, so nothing but its timeout may end it.
	Unexcused int32 `json:"unexcused_ms"`
}

// place is a history.Partition whose JSON also names partition 0.
type place struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func placesOf(partitions []history.Partition) (places []place) {
	for _, p := range partitions {
		places = append(places, place(p))
	}
	return places
}

// driver is a process that runs four clients of another library: NAME.idempotent, a succession of
// NAME.member.N in the group NAME, NAME.transactor and the read_committed NAME.tailer.
//
// It prints each of its operations as a line of the history's JSON. A Read or an Observe has one record, as
// Offset and Value. At the first line of its input it stops its writers, and at the second its readers, and
// each time prints driverStopped when their last operation is out. It ends with its input.
type driver struct {
	env   *Env
	name  string
	input io.Writer
	// signals has a value for each driverStarted or driverStopped. It is closed when the process has ended.
	signals chan struct{}
	// positions has the offset after the last record that the tailer has observed.
	positions map[history.Partition]int64
}

// startDriver returns once the driver's clients run. command must make a process that ends with its context.
func (e *Env) startDriver(plan driverPlan, zone int, command func(ctx context.Context, plan string) *exec.Cmd) error {
	plan.Origin = time.Now().Add(-e.History.Now()).UnixNano()
	encoded, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	alive, kill := context.WithCancel(context.Background())
	d := &driver{env: e, name: plan.Name, signals: make(chan struct{}, 3), positions: map[history.Partition]int64{}}
	if err := d.launch(alive, command(alive, string(encoded)), zone); err != nil {
		kill()
		return err
	}
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		<-ctx.Done()
		if e.running.Err() == nil && !d.stopNext(lab.Patience) {
			e.History.Trouble(d.name, "stalled", "its writers did not finish; see %s.log", d.name)
		}
	})
	e.Read(func(ctx context.Context, _ *rand.Rand) {
		<-ctx.Done()
		d.stopNext(2 * replyTimeout) // A commit that is under way must get into the history.
		kill()
		for range d.signals {
		}
	})
	if !d.awaitSignal(lab.Patience) {
		return fmt.Errorf("the driver did not start; see %s.log", d.name)
	}
	return nil
}

func (d *driver) launch(alive context.Context, cmd *exec.Cmd, zone int) error {
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	d.input = input
	if err := d.env.StartClientProcess(cmd, d.name, zone); err != nil {
		return err
	}
	go func() {
		defer close(d.signals)
		d.transcribe(output)
		err := cmd.Wait()
		if err != nil && alive.Err() == nil && d.env.running.Err() == nil {
			d.env.History.Trouble(d.name, "client-crash", "it ended with %v; see %s.log", err, d.name)
		}
	}()
	return nil
}

// stopNext stops the writers, or else the readers, and reports whether they finished in time.
func (d *driver) stopNext(patience time.Duration) bool {
	_, err := fmt.Fprintln(d.input)
	return err == nil && d.awaitSignal(patience)
}

func (d *driver) awaitSignal(patience time.Duration) bool {
	select {
	case _, running := <-d.signals:
		return running
	case <-time.After(patience):
		return false
	}
}

// transcribe records what the driver prints, until that ends.
func (d *driver) transcribe(output io.Reader) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var op history.Op
		if err := json.Unmarshal(line, &op); err != nil {
			d.env.History.Trouble(d.name, "client-crash", "it printed %.200q: %v", line, err)
		} else if op.Kind == driverStarted || op.Kind == driverStopped {
			d.signals <- struct{}{}
		} else {
			d.env.History.Add(d.complete(op))
		}
	}
}

// complete gives an operation the form that the checks expect.
func (d *driver) complete(op history.Op) history.Op {
	record := history.Record{Offset: op.Offset, Value: nameOf([]byte(op.Value))}
	switch op.Kind {
	case history.Read:
		op.Records, op.Offset, op.Value = []history.Record{record}, 0, ""
	case history.Observe:
		op.Entries, op.Value = []history.Entry{{Record: record}}, ""
		op.From, op.Offset = d.positions[op.Partition], record.Offset+1
		d.positions[op.Partition] = op.Offset
	case history.Commit:
		op.Stray = op.Outcome != history.OK || op.End-op.Start > soleAttemptTime
	}
	return op
}
