package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// Idle names the workload that needs the long nights of a simulation, and is among its defaults.
const Idle = "idle"

const (
	idleProducer, idleTailer = "idle.producer", "idle.tailer"
	// The sides of the workload. Each has one partition of either topic, a group and a transactional id.
	abandonedSide, revisitedSide int32 = 0, 1
)

func idleWorkload() Workload {
	return Workload{
		Name: Idle, Summary: "clients rest for days, while what they left expires or stays (only in simulation)",
		Start: startIdle,
	}
}

// idlers are franz-go clients that stay open through all faults and nights. They use both sides before the
// faults, one again after the first long night, and both after the last.
type idlers struct {
	*caller
	env    *Env
	topics []Topic
	traces *traces

	producer    *kgo.Client
	transactors map[int32]*kgo.Client
	values      values

	tailer  *kgo.Client
	tailing sync.WaitGroup
	read    sync.Map // The names of the values that the tailer has had.
	written []string // Those that were acknowledged.
}

func startIdle(e *Env) error {
	if !e.Simulated() {
		return errors.New("it needs --simulate, as it waits for days")
	}
	topics := []Topic{{Name: "classic.idle", Partitions: 2}, {Name: "diskless.idle", Partitions: 2, Diskless: true}}
	if err := errors.Join(e.createCoordinators(), e.createTopics(&topics[0], &topics[1])); err != nil {
		return err
	}
	c := e.newCaller(Idle, 0)
	s := &idlers{
		caller: c, env: e, topics: topics, traces: newTraces(e, c),
		transactors: map[int32]*kgo.Client{}, values: values{client: idleProducer},
		producer: e.newIdleClient(idleProducer, 1, kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.StopProducerOnDataLossDetected()),
	}
	s.startTailer()
	e.AtEnd(s.traces.probe)
	e.EachMorning(s.wake)
	return s.use(e.running, abandonedSide, revisitedSide)
}

// newIdleClient returns a client that seldom looks for idle connections, as it does so all through the nights.
func (e *Env) newIdleClient(name string, zone int, options ...kgo.Opt) *kgo.Client {
	return e.newClient(name, zone, append(options, kgo.ConnIdleTimeout(15*time.Minute))...)
}

func (s *idlers) startTailer() {
	partitions := append(s.topics[0].all(), s.topics[1].all()...)
	s.tailer = s.env.newIdleClient(idleTailer, 2, append(s.env.consumerOptions(), fromStart(partitions),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	s.tailing.Go(func() {
		for ctx := context.Background(); s.env.Rest(ctx, pollInterval/10); {
			fetches := s.tailer.PollFetches(ctx)
			if fetches.IsClientClosed() {
				return
			}
			s.env.recordFetches(idleTailer, "", fetches)
			fetches.EachRecord(func(r *kgo.Record) { s.read.Store(nameOf(r.Value), true) })
		}
	})
}

func (s *idlers) wake(ctx context.Context, last bool) {
	s.traces.probe(ctx)
	sides := []int32{revisitedSide}
	if last {
		sides = append(sides, abandonedSide)
	}
	err := s.use(ctx, sides...)
	if last {
		err = errors.Join(err, s.finish(ctx))
	}
	if err != nil {
		s.env.History.Trouble(Idle, "stalled", "after the night: %v", err)
	}
}

// use writes to some sides with every client, and waits until the tailer has read that.
func (s *idlers) use(ctx context.Context, sides ...int32) error {
	ctx, cancel := context.WithTimeout(ctx, s.env.UpkeepPatience())
	defer cancel()
	for _, side := range sides {
		err := errors.Join(
			lab.Await(ctx, func() error { return s.transact(ctx, side) }),
			s.produce(ctx, side),
			lab.Await(ctx, func() error { return s.commit(side) }))
		if err != nil {
			return err
		}
	}
	return lab.Await(ctx, func() error {
		for _, name := range s.written {
			if _, read := s.read.Load(name); !read {
				return fmt.Errorf("%s has not read %s", idleTailer, name)
			}
		}
		return nil
	})
}

// send writes a record to a side of each topic, and returns their sends without an outcome.
func (s *idlers) send(ctx context.Context, client *kgo.Client, side int32) (sends []history.Op, err error) {
	for _, topic := range s.topics {
		op, value := s.values.next(s.env, topic.partition(side))
		r, failure := client.ProduceSync(ctx, &kgo.Record{Topic: op.Topic, Partition: side, Value: value}).First()
		op.Offset = r.Offset
		sends, err = append(sends, op), errors.Join(err, failure)
	}
	return sends, err
}

func (s *idlers) record(sends []history.Op, outcome history.Outcome) {
	for i, op := range sends {
		op.Outcome = outcome
		s.env.History.Add(op)
		if outcome == history.OK {
			s.written = append(s.written, op.Value)
			s.traces.record(s.topics[i], op)
		}
	}
}

// produce has no second try: a producer that its partitions have forgotten must go on without an error.
func (s *idlers) produce(ctx context.Context, side int32) error {
	sends, err := s.send(ctx, s.producer, side)
	if err != nil {
		s.record(sends, history.Unknown)
		return err
	}
	s.record(sends, history.OK)
	id, _, err := s.producer.ProducerID(ctx)
	for _, topic := range s.topics {
		s.traces.producer(topic, side, id)
	}
	return err
}

// transact replaces its client after an error, as an application must whose transactional id has expired.
func (s *idlers) transact(ctx context.Context, side int32) error {
	id := fmt.Sprint("idle.transactor", side)
	if s.transactors[side] == nil {
		s.transactors[side] = s.env.newIdleClient(id, 3, kgo.TransactionalID(id),
			kgo.TransactionTimeout(transactionTimeout), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	client := s.transactors[side]
	var sends []history.Op
	err := client.BeginTransaction()
	if err == nil {
		sends, err = s.send(ctx, client, side)
	}
	outcome := history.Failed
	if err == nil {
		outcome, err = history.Unknown, client.EndTransaction(ctx, kgo.TryCommit)
	}
	if err != nil {
		s.record(sends, outcome)
		client.Close()
		delete(s.transactors, side)
		return err
	}
	s.record(sends, history.OK)
	s.traces.transactor(id)
	return nil
}

func (s *idlers) commit(side int32) (err error) {
	group := fmt.Sprint("idle.group", side)
	k := &keeper{caller: s.caller, env: s.env, group: group, partition: s.topics[0].partition(0)}
	k.coordinator, err = k.findCoordinator(ofGroup, k.group)
	if err == nil {
		err = k.commit(s.values.count)
	}
	if err == nil {
		s.traces.offset(k)
	}
	return err
}

// finish closes the clients, and records that the tailer has read every partition whole.
func (s *idlers) finish(ctx context.Context) (err error) {
	defer s.close()
	s.producer.Close()
	for _, client := range s.transactors {
		client.Close()
	}
	s.tailer.Close()
	s.tailing.Wait()
	for _, topic := range s.topics {
		for index := range topic.Partitions {
			whole := &scan{topic: topic, index: index, client: idleTailer}
			err = errors.Join(err, lab.Await(ctx, func() error {
				located, err := s.locate(topic, index)
				if err == nil {
					whole.end, err = s.listOffset(located.Leader, topic, index, latest)
				}
				return err
			}))
			whole.recordEnd(s.env)
		}
	}
	return err
}
