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
	transactionInterval = 100 * time.Millisecond
	transactionTimeout  = 10 * time.Second
	// abandonedTimeout is short, since readers wait for it.
	abandonedTimeout = 2 * time.Second
)

func transactionsWorkload() Workload {
	return Workload{
		Name: "transactions", Summary: "transactions of both flows over topics of every kind commit, abort, time out and are fenced", Start: startTransactions,
		Timers: keysWorkload().Timers,
	}
}

func startTransactions(e *Env) error {
	topics := []Topic{
		{Name: "classic.transactions", Partitions: 1},
		{Name: "changing.transactions", Partitions: 1, Changing: true},
		{Name: "classic.keyed.transactions", Partitions: 1, Configs: cleanedBriskly("compact")},
		{Name: "diskless.keyed.transactions", Partitions: 1, Diskless: true, Configs: cleanedBriskly("compact")},
		{Name: "tiered.transactions", Partitions: 1, Tiered: true},
		{Name: "changing.keyed.transactions", Partitions: 1, Changing: true, Configs: cleanedBriskly("compact")},
	}
	if err := e.createCoordinators(); err != nil {
		return err
	}
	if err := e.createTopics(&topics[0], &topics[1], &topics[2], &topics[3], &topics[4], &topics[5]); err != nil {
		return err
	}
	for i, name := range []string{"transactions.older", "transactions.kip890"} {
		t := &transactor{caller: e.newCaller(name, i+1), env: e, name: name, bumps: i == 1, topics: topics, values: values{client: name}}
		e.expect(history.Decide, name, "", topics[0].all())
		e.Write(t.run)
		e.AtEnd(t.audit)
	}
	e.startCommittedTailer("transactions.tailer", topics)
	e.startCommittedScanner("transactions.scanner", topics)
	for _, topic := range topics {
		e.AtEnd(func(ctx context.Context) { e.auditCommitted(ctx, topic) })
	}
	e.startMover("transactions.mover", topics)
	return nil
}

// createCoordinators has the internal topics made while every broker is there to take a replica.
func (e *Env) createCoordinators() error {
	c := e.newCaller("setup", 0)
	defer c.close()
	for _, kind := range []int8{ofGroup, ofTransactions} {
		if err := lab.Await(e.running, func() error { _, err := c.findCoordinator(kind, "setup"); return err }); err != nil {
			return fmt.Errorf("find a coordinator: %w", err)
		}
	}
	return nil
}

// transactor runs one transaction after another. Its topics are a classic and a changing one, a compacted
// one of each mode, and then a tiered one and a compacted one that changes.
type transactor struct {
	*caller
	env    *Env
	name   string
	bumps  bool
	topics []Topic
	values values
	random *rand.Rand

	count   int64 // Of its transactions. Each commits its number as the offset.
	commits int
	ids     []string // Those that it has used.
}

// transaction is an open one.
type transaction struct {
	*session
	name   string
	number int64
}

func (t *transactor) run(ctx context.Context, random *rand.Rand) {
	t.random, t.ids = random, []string{t.name}
	var s *session
	var zombie *transaction
	for doubted := false; t.env.Pace(ctx, transactionInterval); {
		if s == nil {
			if s = t.session(t.name); s.start(ctx, transactionTimeout) != nil {
				return
			}
		}
		if doubted || random.IntN(4) == 0 { // The next commit would cover up a lost offset.
			_ = t.env.persist(ctx, t.keeper(t.name).readBack)
		}
		tx := t.begin(s)
		err := t.fill(tx)
		if zombie != nil { // It tries to get into its successor's transaction.
			t.haunt(zombie)
		}
		zombie, doubted = nil, false
		switch fate := random.IntN(12); {
		case err == nil && fate == 0:
			zombie, s = tx, nil
		case err != nil || fate < 4:
			t.env.History.Add(t.decision(tx, history.Failed))
			if s.end(false) != nil || !s.bumps && (err != nil || s.stray) {
				s = nil
			}
		default:
			if doubted = t.commit(tx, false) != nil; doubted || !s.bumps && s.stray {
				s = nil
			}
		}
		if random.IntN(12) == 0 {
			t.abandon(ctx)
		}
	}
}

func (t *transactor) session(id string) *session {
	return &session{caller: t.caller, env: t.env, id: id, bumps: t.bumps, brokers: map[string]int32{}}
}

func (t *transactor) keeper(group string) *keeper {
	return &keeper{caller: t.caller, env: t.env, group: group, partition: t.topics[0].partition(0), stable: true}
}

func (t *transactor) begin(s *session) *transaction {
	t.count++
	return &transaction{session: s, name: fmt.Sprintf("%s#%d", t.name, t.count), number: t.count}
}

// fill writes to a topic that is not compacted, where the outcome stays visible, to a compacted one, to one
// of the last two and perhaps to one more, and may commit an offset. Short transactions get through between faults.
func (t *transactor) fill(tx *transaction) error {
	turn := t.commits % 2 // So any two commits in a row reach every topic.
	for _, i := range append([]int{turn, 3 - turn, 4 + turn}, t.random.Perm(len(t.topics))[:t.random.IntN(2)]...) {
		if err := t.stage(tx, t.topics[i]); err != nil {
			return err
		}
	}
	if t.random.IntN(3) == 0 {
		return nil
	}
	return t.stageOffset(tx)
}

func (t *transactor) stage(tx *transaction, topic Topic) (err error) {
	op, value := t.values.next(t.env, topic.partition(0))
	op.Kind, op.Transaction = history.Stage, tx.name
	record := batch.Record{Timestamp: time.Now().UnixMilli(), Value: value}
	if topic.Configs["cleanup.policy"] != "" {
		op.Key = t.env.liveKey(op.Start, t.random)
		record.Key = []byte(op.Key)
	}
	op.Offset, err = tx.write(topic, record)
	return t.env.conclude(op, err)
}

func (t *transactor) stageOffset(tx *transaction) error {
	op := t.keeper(tx.id).op(history.StageOffset)
	op.Transaction, op.Offset = tx.name, tx.number
	return t.env.conclude(op, tx.commitOffset(op.Partition, op.Offset))
}

// conclude records an operation that may have taken effect despite an error, and returns that error.
func (e *Env) conclude(op history.Op, err error) error {
	if op.Outcome = history.OK; err != nil {
		op.Outcome, op.Note = history.Unknown, brief(err)
	}
	e.History.Add(op)
	return err
}

func (t *transactor) decision(tx *transaction, outcome history.Outcome) history.Op {
	return history.Op{Kind: history.Decide, Client: t.name, Partition: t.topics[0].partition(0), Transaction: tx.name, Outcome: outcome, Start: t.env.History.Now()}
}

func (t *transactor) commit(tx *transaction, fenced bool) error {
	op := t.decision(tx, history.Unknown)
	op.Fenced = fenced
	err := t.env.conclude(op, tx.end(true))
	if err == nil {
		t.commits++
	}
	return err
}

// haunt goes on with a transaction whose producer has been replaced, whatever it is told.
func (t *transactor) haunt(zombie *transaction) {
	_ = t.stage(zombie, pick(t.random, t.topics))
	_ = t.stageOffset(zombie)
	_ = t.commit(zombie, true)
}

// abandon leaves a transaction open under an id that is never used again, so only its timeout can end it.
func (t *transactor) abandon(ctx context.Context) {
	s := t.session(fmt.Sprint(t.name, ".abandoned", len(t.ids)))
	if t.ids = append(t.ids, s.id); s.start(ctx, abandonedTimeout) == nil {
		tx := t.begin(s)
		_ = t.fill(tx)
		t.env.History.Add(t.decision(tx, history.Failed))
	}
}

func (t *transactor) audit(ctx context.Context) {
	defer t.close()
	for _, id := range t.ids {
		if err := lab.Await(ctx, t.keeper(id).readBack); err != nil {
			t.env.History.Trouble(id, "unsettled", "its stable offset cannot be read: %v", err)
		}
	}
}
