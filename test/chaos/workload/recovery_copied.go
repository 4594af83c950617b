package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	uploadWatchInterval = 300 * time.Millisecond
	mixedOneIn          = 12
)

// startCopied adds to the workload recovery what comes back as of its last upload: a tiered topic, a changing one
// and groups' offsets. Its producers are not idempotent, as those rightly stop when they find records missing.
func (e *Env) startCopied(diskless, transacted Topic) error {
	topics := []Topic{
		{Name: "recovery.tiered", Partitions: 2, Tiered: true},
		{Name: "recovery.changing", Partitions: 1, Tiered: true, Changing: true},
	}
	var partitions []history.Partition
	for i := range topics {
		if err := e.CreateTopic(&topics[i]); err != nil {
			return err
		}
		partitions = append(partitions, topics[i].all()...)
	}
	e.offerToFaults(topics[1])
	for zone := 1; zone <= 2; zone++ {
		e.startPlainProducer(fmt.Sprint("recovery.copied.plain", zone), zone, allReplicas, topics)
	}
	e.startTailer("recovery.copied.tailer", 3, fromOwnZone, partitions)
	e.expect(history.Read, "", "recovery", partitions)
	e.startGroupSeat("recovery.member", "recovery", partitions)
	if err := e.startKeeper("recovery.offsets", 1, diskless, true); err != nil {
		return err
	}
	tiered, err := e.startCopiedTransactions(transacted)
	if err != nil {
		return err
	}
	return e.watchUploads(append(topics, tiered...))
}

// startCopiedTransactions starts a producer of each flow, whose transactions span tiered topics, groups' offsets and at
// times a diskless topic. It returns the tiered topics.
func (e *Env) startCopiedTransactions(diskless Topic) ([]Topic, error) {
	tiered := make([]Topic, 3)
	for i := range tiered {
		tiered[i] = Topic{Name: fmt.Sprint("recovery.tiered.transactions", i), Partitions: 1, Tiered: true}
	}
	if err := e.createTopics(&tiered[0], &tiered[1], &tiered[2]); err != nil {
		return nil, err
	}
	for i, name := range []string{"recovery.copied.older", "recovery.copied.kip890"} {
		t := &transactor{
			caller: e.newCaller(name, i+1), env: e, name: name, bumps: i == 1,
			topics: tiered, values: values{client: name}, ids: []string{name},
		}
		e.expect(history.Decide, name, "", tiered[0].all())
		e.Write(func(ctx context.Context, random *rand.Rand) { t.runAcrossUploads(ctx, random, diskless) })
		e.AtEnd(t.audit)
	}
	e.startCommittedScanner("recovery.copied.scanner", tiered)
	for _, topic := range tiered {
		e.AtEnd(func(ctx context.Context) { e.auditCommitted(ctx, topic) })
	}
	return tiered, nil
}

// runAcrossUploads seldom adds the diskless topic, since that has everything uploaded at once. Each session first reads its
// group's offset, which must be that of the last transaction that a loss has left.
func (t *transactor) runAcrossUploads(ctx context.Context, random *rand.Rand, diskless Topic) {
	t.random = random
	for ctx.Err() == nil {
		s := t.session(t.name)
		if s.start(ctx, transactionTimeout) != nil {
			return
		}
		_ = t.env.persist(ctx, t.keeper(t.name).readBack)
		for usable := true; usable && t.env.Pace(ctx, transactionInterval); {
			tx, tiered := t.begin(s), 1+random.IntN(len(t.topics))
			var err error
			if random.IntN(mixedOneIn) == 0 {
				err, tiered = t.stage(tx, diskless), tiered-1
			}
			if err == nil {
				err = t.transact(tx, tiered, random.IntN(4) > 0)
			} else {
				t.env.History.Add(t.decision(tx, history.Failed))
			}
			usable = err == nil && (s.bumps || !s.stray)
		}
	}
}

// watchUploads keeps recording how far some topics are uploaded. It returns once each partition has had an upload.
// Until then a loss may take its topic.
func (e *Env) watchUploads(topics []Topic) error {
	c := e.newCaller("recovery.watcher", 0)
	uploaded := map[history.Partition]bool{}
	look := func() (err error) {
		for _, topic := range topics {
			for _, p := range topic.all() {
				uploaded[p] = e.noteUploaded(c, topic, p.Index) || uploaded[p]
				if !uploaded[p] {
					err = errors.Join(err, fmt.Errorf("nothing of %s has been uploaded", p))
				}
			}
		}
		return err
	}
	err := lab.Await(e.running, look)
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		defer c.close()
		for e.Rest(ctx, uploadWatchInterval) {
			_ = look()
		}
	})
	return err
}

// noteUploaded records how far a partition is uploaded, and reports whether its leader has told of any record.
func (e *Env) noteUploaded(c *caller, topic Topic, index int32) bool {
	located, err := c.locate(topic, index)
	if err != nil || lab.IsDiskless(located) {
		return false
	}
	end, err := c.listOffset(located.Leader, topic, index, earliestPendingUpload)
	if err != nil || end <= 0 {
		return false
	}
	e.History.Add(history.Op{Kind: history.Uploaded, Client: c.clientID, Partition: topic.partition(index), Offset: end, Outcome: history.OK})
	return true
}
