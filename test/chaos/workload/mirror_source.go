package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// The source is killed about every crashInterval, and stays down for up to longestDowntime.
	crashInterval, longestDowntime = 6 * time.Second, time.Second
	// openTimeout is the longest that a transaction may take by default, so only a promotion or a night ends it.
	openTimeout = 15 * time.Minute
	// firstRecords is how many records a trimmed topic gets before the mirrors start. Half of them are deleted.
	firstRecords = 6
)

// mirrorSource is the cluster that is mirrored, and its clients. They stop before the promotion, and so are not
// expected to make progress after the healing.
type mirrorSource struct {
	*Env
	topics      *mirrored
	feeder      *plainProducer
	transactors []*transactor
}

// newMirrorSource starts the cluster and creates its topics.
func newMirrorSource(e *Env) (*mirrorSource, error) {
	if err := e.StartSource(e.running); err != nil {
		return nil, err
	}
	s := &mirrorSource{Env: NewEnv(e.running, e.Source, e.seeds.Uint64()), topics: newMirrored()}
	s.feeder = s.newPlainProducer("source.feeder", 0, allReplicas)
	s.feeder.shape = func(op *history.Op, _ *batch.Record) { op.Kind = history.Feed }
	if err := s.createCoordinators(); err != nil {
		return nil, err
	}
	for _, topic := range s.topics.all() {
		if err := lab.Await(s.running, func() error { return s.feeder.create(topic, nil) }); err != nil {
			return nil, fmt.Errorf("create the topic %s: %w", topic.Name, err)
		}
	}
	for _, topic := range s.topics.trimmed {
		for range firstRecords {
			if err := lab.Await(s.running, func() error { return s.feeder.send(topic, 0) }); err != nil {
				return nil, fmt.Errorf("write to the topic %s: %w", topic.Name, err)
			}
		}
		if err := lab.Await(s.running, func() error { return s.halve(s.feeder.caller, topic) }); err != nil {
			return nil, fmt.Errorf("delete the start of the topic %s: %w", topic.Name, err)
		}
	}
	return s, nil
}

func (s *mirrorSource) startClients(m *migration) {
	s.Write(s.idempotentProducer("source.idempotent", 0, s.topics.plainPartitions()))
	for i, name := range []string{"source.older", "source.kip890"} {
		t := s.topics.transactor(s.Env, name, 0, i == 1)
		s.transactors = append(s.transactors, t)
		s.Write(t.run)
	}
	s.Write(s.commitEnds)
	s.Write(func(ctx context.Context, random *rand.Rand) {
		defer s.feeder.close()
		for s.Pace(ctx, plainInterval/2) {
			_ = s.feeder.send(pick(random, s.topics.trimmed[:]), 0) // It has been recorded.
		}
	})
	s.Write(func(ctx context.Context, random *rand.Rand) {
		here, there := s.newCaller("source.trimmer", 0), m.newCaller("source.trimmer", 0)
		defer here.close()
		defer there.close()
		for lab.Sleep(ctx, s.Scaled(trimInterval)) {
			i := random.IntN(len(mirrorNames))
			m.scanCopy(there, m.copies.trimmed[i]) // What this finds cannot be missed.
			_ = s.halve(here, s.topics.trimmed[i])
		}
	})
	s.Write(func(ctx context.Context, random *rand.Rand) {
		upTo := func(d time.Duration) time.Duration { return s.Scaled(time.Duration(random.Int64N(int64(d)))) }
		for lab.Sleep(ctx, s.Scaled(crashInterval/2)+upTo(crashInterval)) {
			err := s.administer("source", history.Partition{}, "kill and start the source", func() error {
				return m.CrashSource(ctx, upTo(longestDowntime))
			})
			if err != nil {
				s.History.Trouble("source", "unsettled", "%v", err)
			}
		}
	})
}

// halve deletes the first half of a topic's records, once it has recorded them.
func (s *mirrorSource) halve(c *caller, topic Topic) error {
	op, err := s.readOriginal(c, topic)
	if err != nil {
		return err
	}
	s.History.Add(op)
	return s.trim(c, 1, topic, (op.From+op.Offset)/2)
}

func (s *mirrorSource) readOriginal(c *caller, topic Topic) (history.Op, error) {
	op, err := s.readLog(c, history.Original, topic, 1)
	op.Client = "source"
	return op, err
}

// commitEnds is a group that keeps up with a plain topic.
func (s *mirrorSource) commitEnds(ctx context.Context, _ *rand.Rand) {
	topic := s.topics.plain[0]
	k := &keeper{caller: s.newCaller(mirrorGroup, 0), env: s.Env, group: mirrorGroup, partition: topic.partition(0), coordinator: 1}
	defer k.close()
	for s.Pace(ctx, commitInterval) {
		if end, err := k.listOffset(1, topic, 0, latest); err == nil {
			_ = k.commit(end) // It has been recorded.
		}
	}
}

// retire stops the clients, leaves a transaction open with a committed one after it, and records what the topics hold.
func (s *mirrorSource) retire() {
	s.StopWriters()
	patience := lab.Patience
	if s.Simulated() { // A night may come between.
		patience += lab.Night
	}
	ctx, cancel := context.WithTimeout(s.running, patience)
	defer cancel()
	open, last := s.transactors[0], s.transactors[1]
	defer open.close()
	defer last.close()
	err := s.persist(ctx, func() error {
		tx, err := s.fillAnew(ctx, open)
		if tx != nil {
			s.History.Add(open.decision(tx, history.Failed))
		}
		return err
	})
	if err == nil {
		err = s.persist(ctx, func() error {
			tx, err := s.fillAnew(ctx, last)
			if err != nil {
				return err
			}
			return last.commit(tx, false)
		})
	}
	if err != nil {
		s.History.Trouble("source", "unsettled", "its last transactions failed: %v", err)
	}
	for _, topic := range s.topics.all() {
		_ = s.persist(ctx, func() error { // The check misses a topic that could not be read.
			op, err := s.readOriginal(open.caller, *topic)
			if err == nil {
				op.Final = true
				s.History.Add(op)
			}
			return err
		})
	}
}

// fillAnew starts a new session of a transactor, and writes a transaction that does not time out.
func (s *mirrorSource) fillAnew(ctx context.Context, t *transactor) (*transaction, error) {
	session := t.session(t.name)
	if err := session.start(ctx, openTimeout); err != nil {
		return nil, err
	}
	tx := t.begin(session)
	return tx, t.fill(tx)
}
