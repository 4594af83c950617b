package partition

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/actors/shell"
)

// chore is a completion or an alarm. Like a message, it waits while the log is lent.
type chore func()

// lender gives the log to a goroutine for work that must fsync, and keeps all else from it meanwhile.
type lender struct {
	*common
	deliver func(message any) // The actor's Receive.

	// While the log is lent, lent is open and messages wait in backlog.
	lent    chan struct{}
	backlog []any
	// resuming is the part of the backlog that has yet to be received, once the log is back. It is kept
	// here so that a panic on the way leaves no request unanswered.
	resuming []any
	alarms   []*shell.Alarm
}

// lend runs work, which has the log to itself, and calls then with the outcome.
func (l *lender) lend(work func() error, then func(error)) {
	lent := make(chan struct{})
	l.lent = lent
	l.self.Go(func(context.Context) func() {
		defer close(lent)
		err := work()
		return func() {
			l.resuming = l.backlog
			l.lent, l.backlog = nil, nil
			then(err)
			for len(l.resuming) > 0 {
				l.deliver(l.resuming[0])
				l.resuming = l.resuming[1:]
			}
			l.resuming = nil
		}
	})
}

// reclaim waits for the log, when the head stops. It fails the requests that were put off, and clears the alarms.
func (l *lender) reclaim() {
	if l.lent != nil {
		<-l.lent
	}
	for _, message := range slices.Concat(l.resuming, l.backlog) {
		if request, ok := message.(shell.Request); ok {
			request.Fail(ErrNotLeader)
		}
	}
	for _, alarm := range l.alarms {
		alarm.Clear()
	}
}

// spawn runs work beside the actor, which keeps the log, and then the chore that work returns.
func (l *lender) spawn(running *sync.WaitGroup, work func() chore) {
	running.Add(1)
	l.self.Go(func(context.Context) func() {
		defer running.Done()
		then := work()
		return func() { l.deliver(then) }
	})
}

func (l *lender) later(run chore) { l.self.Later(func() { l.deliver(run) }) }

func (l *lender) after(pause time.Duration, run chore) *time.Timer {
	return time.AfterFunc(pause, func() { l.later(run) })
}

func (l *lender) newAlarm(ring chore) *shell.Alarm {
	alarm := l.self.NewAlarm(func() { l.deliver(ring) })
	l.alarms = append(l.alarms, alarm)
	return alarm
}
