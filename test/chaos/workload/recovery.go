package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// newTopicInterval is well below the time between two copies of the metadata, so that most losses
// find a topic that the copy lacks.
const newTopicInterval = time.Second

func recoveryWorkload() Workload {
	settings := tablesWorkload().Timers
	settings["tarn.compaction.interval.ms"] = "3000" // Leaves a recovery many objects that are newer than the copy.
	return Workload{
		Name: "recovery", Summary: "diskless, tiered and changing topics, transactions, groups, new topics and a table: all that the bucket alone restores",
		Timers: settings, InBucket: true, Start: startRecovery,
	}
}

func startRecovery(e *Env) error {
	log := Topic{Name: "recovery", Partitions: 3, Diskless: true}
	if err := e.CreateTopic(&log); err != nil {
		return err
	}
	transacted := make([]Topic, 3)
	for i := range transacted {
		transacted[i] = Topic{Name: fmt.Sprint("recovery.transactions", i), Partitions: 1, Diskless: true}
	}
	if err := e.createTopics(&transacted[0], &transacted[1], &transacted[2]); err != nil {
		return err
	}
	if err := startTables(e, false); err != nil {
		return err
	}

	for zone := 1; zone <= lab.Zones; zone++ {
		e.startIdempotentProducer(fmt.Sprint("recovery.idempotent", zone), zone, log.all())
		e.startPlainProducer(fmt.Sprint("recovery.plain", zone), zone, allReplicas, []Topic{log})
	}
	e.startTailer("recovery.tailer1", 1, fromLeaders, log.all())
	e.startTailer("recovery.tailer2", 2, fromOwnZone, log.all())

	for i, name := range []string{"recovery.older", "recovery.kip890"} {
		t := &transactor{
			caller: e.newCaller(name, i+1), env: e, name: name, bumps: i == 1,
			topics: transacted, values: values{client: name},
		}
		e.expect(history.Decide, name, "", transacted[0].all())
		e.Write(t.runWithoutOffsets)
	}
	e.startCommittedTailer("recovery.committed", transacted)
	e.startCommittedScanner("recovery.scanner", transacted)
	for _, topic := range transacted {
		e.AtEnd(func(ctx context.Context) { e.auditCommitted(ctx, topic) })
	}

	e.startFounder("recovery.founder")
	if err := e.startCopied(log, transacted[0]); err != nil {
		return err
	}
	return e.awaitWrites(log.Name, tabledTopic, transacted[0].Name, transacted[1].Name, transacted[2].Name)
}

// awaitWrites waits until each topic has an acknowledged record. Until then a loss may take the topic.
func (e *Env) awaitWrites(topics ...string) error {
	return lab.Await(e.running, func() error {
		h := e.History.History()
		writes := slices.Concat(h.Of(history.Send), h.Of(history.Stage))
		for _, topic := range topics {
			acknowledged := func(op history.Op) bool { return op.Topic == topic && op.Outcome == history.OK }
			if !slices.ContainsFunc(writes, acknowledged) {
				return fmt.Errorf("no write to %s has been acknowledged", topic)
			}
		}
		return nil
	})
}

// runWithoutOffsets runs transactions over two or three topics. It commits no group's offset, so its
// commits wait for no upload.
func (t *transactor) runWithoutOffsets(ctx context.Context, random *rand.Rand) {
	defer t.close()
	t.random = random
	for ctx.Err() == nil {
		s := t.session(t.name)
		if s.start(ctx, transactionTimeout) != nil {
			return
		}
		for usable := true; usable && ctx.Err() == nil; {
			err := t.transact(t.begin(s), 2+random.IntN(2), false)
			usable = err == nil && (s.bumps || !s.stray)
		}
	}
}

// transact writes to so many of its topics, and then mostly commits.
func (t *transactor) transact(tx *transaction, topics int, withOffset bool) (err error) {
	for _, i := range t.random.Perm(len(t.topics))[:topics] {
		err = t.stage(tx, t.topics[i])
		if err != nil {
			break
		}
	}
	if err == nil && withOffset {
		err = t.stageOffset(tx)
	}
	if err == nil && t.random.IntN(4) > 0 {
		return t.commit(tx, false)
	}
	t.env.History.Add(t.decision(tx, history.Failed))
	if failure := tx.end(false); failure != nil {
		return failure
	}
	return err
}

// startFounder keeps creating a topic and writing to it for a moment. Each that has acknowledged a
// record must be there in the end, under its name.
func (e *Env) startFounder(name string) {
	var written []Topic
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		p := e.newPlainProducer(name, 0, allReplicas)
		defer p.close()
		for count := 1; lab.Sleep(ctx, retryPause); count++ {
			topic := Topic{Name: fmt.Sprint("recovery.new", count), Partitions: 1, Diskless: true}
			topic.alias = topic.Name
			if e.administer(name, topic.partition(0), "create", func() error { return p.create(&topic, nil) }) != nil {
				continue
			}
			acknowledged := false
			for until := time.Now().Add(newTopicInterval); time.Now().Before(until) && e.Pace(ctx, plainInterval); {
				if p.send(topic, 0) == nil {
					acknowledged = true
				}
			}
			if acknowledged {
				written = append(written, topic)
			}
		}
	})
	e.AtEnd(func(ctx context.Context) {
		var auditing sync.WaitGroup
		for _, topic := range written {
			auditing.Go(func() {
				e.auditName(ctx, topic)
				e.audit(ctx, topic)
			})
		}
		auditing.Wait()
	})
}

func (e *Env) auditName(ctx context.Context, topic Topic) {
	c := e.newCaller("audit", 0)
	defer c.close()
	err := lab.Await(ctx, func() error {
		_, err := c.locate(topic, 0)
		return err
	})
	if err != nil {
		e.History.Trouble("audit", "lost", "the topic %s had acknowledged records, and is gone: %v", topic.Name, err)
	}
}
