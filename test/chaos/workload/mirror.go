package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// mirrorGroup commits at the source, and is asked for at the copies.
const mirrorGroup = "mirror.group"

func mirrorWorkload() Workload {
	return Workload{
		Name: "mirror", Summary: "the cluster mirrors a second one into classic, diskless and changing topics, is promoted, and takes writes",
		Start: startMirror, Timers: keysWorkload().Timers,
	}
}

// mirrored is the topics of the two mirrors, in one of the clusters. The first of each pair belongs to the mirror
// that makes classic copies, and the second to the one that makes diskless copies.
type mirrored struct {
	plain, transactional, compacted, trimmed [2]Topic
}

// mirrorNames are also the prefixes of the mirrors' topics.
var mirrorNames = [2]string{"mirror.classic", "mirror.diskless"}

func newMirrored() *mirrored {
	// The source keeps markers for the default day, as a copy that lags for longer than that may miss them.
	compacted := cleanedBriskly("compact")
	delete(compacted, "delete.retention.ms")
	m := &mirrored{}
	for i, name := range mirrorNames {
		m.plain[i] = Topic{Name: name + ".plain", Partitions: 1}
		m.transactional[i] = Topic{Name: name + ".transactional", Partitions: 1}
		m.compacted[i] = Topic{Name: name + ".compacted", Partitions: 1, Configs: compacted}
		m.trimmed[i] = Topic{Name: name + ".trimmed", Partitions: 1}
	}
	for _, topic := range m.all() {
		topic.alias = topic.Name
	}
	return m
}

func (m *mirrored) of(mirror int) []*Topic {
	return []*Topic{&m.plain[mirror], &m.transactional[mirror], &m.compacted[mirror], &m.trimmed[mirror]}
}

func (m *mirrored) all() []*Topic { return slices.Concat(m.of(0), m.of(1)) }

func (m *mirrored) plainPartitions() []history.Partition {
	return slices.Concat(m.plain[0].all(), m.plain[1].all())
}

func (m *mirrored) committed() []Topic { return slices.Concat(m.transactional[:], m.compacted[:]) }

// transactor returns one that writes to both transactional topics, and to a compacted one, in each transaction.
func (m *mirrored) transactor(e *Env, name string, zone int, bumps bool) *transactor {
	topics := append(m.committed(), m.transactional[1], m.transactional[0])
	return &transactor{caller: e.newCaller(name, zone), env: e, name: name, bumps: bumps, topics: topics, values: values{client: name}}
}

// migration is the workload's part in the lab's own cluster, which has the copies.
type migration struct {
	*Env
	copies *mirrored
	source *mirrorSource
	// promoted is closed once both mirrors are.
	promoted chan struct{}
}

func startMirror(e *Env) error {
	source, err := newMirrorSource(e)
	if err != nil {
		return err
	}
	m := &migration{Env: e, copies: newMirrored(), source: source, promoted: make(chan struct{})}
	if err := e.createCoordinators(); err != nil {
		return err
	}
	for i := range mirrorNames {
		if err := m.startMirror(i); err != nil {
			return fmt.Errorf("start the mirror %s: %w", mirrorNames[i], err)
		}
	}
	if err := e.AwaitWhole(e.running); err != nil {
		return err
	}
	for _, topic := range []*Topic{&m.copies.plain[1], &m.copies.transactional[0], &m.copies.compacted[1], &m.copies.trimmed[0]} {
		topic.Diskless, topic.Changing = false, true
		e.keepChanging(*topic)
	}
	source.startClients(m)
	m.startReaders()
	m.startIntruder()
	m.startSuccessors()
	e.Write(m.migrate)
	return nil
}

// startMirror returns once the mirror has made its topics.
func (m *migration) startMirror(i int) error {
	name, diskless, n := mirrorNames[i], i == 1, m.Nodes[0]
	op := history.Op{Kind: history.Mirror, Client: name, Start: m.History.Now(), Outcome: history.OK}
	err := lab.Await(m.running, func() error {
		if _, err := n.Mirror(name); err == nil { // An attempt that went unanswered has started it.
			return nil
		}
		return n.StartMirror(name, name+".*", diskless)
	})
	if err != nil {
		return err
	}
	c := m.newCaller("setup", 0)
	defer c.close()
	for _, topic := range m.copies.of(i) {
		err := lab.Await(m.running, func() error {
			described, err := c.describe(topic.Name)
			topic.id, topic.Diskless = described.TopicID, diskless
			return err
		})
		if err != nil {
			return fmt.Errorf("find the copy of %s: %w", topic.Name, err)
		}
	}
	m.History.Add(op)
	return nil
}

// startReaders starts consumers that read the copies before, during and after the promotion, and the audits.
func (m *migration) startReaders() {
	m.startTailer("mirror.tailer", 1, fromLeaders, m.copies.plainPartitions())
	m.startCommittedTailer("mirror.committed", m.copies.committed())
	m.startMover("mirror.mover", slices.Concat(m.copies.committed(), m.copies.plain[:]))
	m.Write(func(ctx context.Context, random *rand.Rand) {
		c := m.newCaller("mirror.scanner", 0)
		defer c.close()
		for m.Rest(ctx, scanInterval) {
			m.scanCopy(c, *pick(random, m.copies.all()))
		}
	})
	for _, topic := range m.copies.plain {
		m.AtEnd(func(ctx context.Context) { m.audit(ctx, topic) })
	}
	for _, topic := range m.copies.committed() {
		m.AtEnd(func(ctx context.Context) { m.auditCommitted(ctx, topic) })
	}
	for _, topic := range m.copies.all() {
		m.AtEnd(func(ctx context.Context) { m.auditCopy(ctx, *topic) })
	}
	m.AtEnd(m.auditGroups)
}

// readLog reads a topic's first partition from one broker, whether its records are committed or not.
func (e *Env) readLog(c *caller, kind history.Kind, topic Topic, broker int32) (op history.Op, err error) {
	op = history.Op{Kind: kind, Client: fmt.Sprint("node-", broker), Partition: topic.partition(0), Start: e.History.Now(), Outcome: history.OK}
	op.From, err = c.startOffset(broker, topic)
	if err != nil {
		return op, err
	}
	s := &scan{topic: topic, client: op.Client, next: op.From, take: func(r *kgo.Record) { op.Entries = append(op.Entries, entryOf(r)) }}
	err = s.advance(e, c, broker)
	op.Offset, op.End = s.next, e.History.Now()
	return op, err
}

// scanCopy tries once to read a copy from a broker that has it.
func (m *migration) scanCopy(c *caller, topic Topic) {
	brokers, err := c.holders(topic, 0)
	if err != nil {
		return
	}
	if op, err := m.readLog(c, history.Copy, topic, brokers[rand.N(len(brokers))]); err == nil {
		m.History.Add(op)
	}
}

// auditCopy reads a copy from every broker that has it, once they agree on where it ends.
func (m *migration) auditCopy(ctx context.Context, topic Topic) {
	c := m.newCaller("audit", 0)
	defer c.close()
	var reads []history.Op
	err := lab.Await(ctx, func() error {
		brokers, err := c.holders(topic, 0)
		reads = nil
		for _, broker := range brokers {
			op, failure := m.readLog(c, history.Copy, topic, broker)
			if failure != nil {
				return failure
			}
			reads = append(reads, op)
			if op.Offset != reads[0].Offset {
				err = fmt.Errorf("brokers %v end it at different offsets", brokers)
			}
		}
		return err
	})
	if err != nil {
		m.History.Trouble("audit", "unsettled", "%s: %v", topic.partition(0), err)
	}
	for _, op := range reads {
		op.Final = true
		m.History.Add(op)
	}
}

// startIntruder starts a producer that writes to the copies from the start. Once it has heard of their promotion,
// no broker may refuse it for good, however little that one has heard itself.
func (m *migration) startIntruder() {
	m.Write(func(ctx context.Context, random *rand.Rand) {
		p := m.newPlainProducer("mirror.intruder", 0, allReplicas)
		defer p.close()
		p.shape = func(op *history.Op, _ *batch.Record) {
			select {
			case <-m.promoted:
			default:
				op.Intrudes = true
			}
		}
		for m.Pace(ctx, plainInterval) {
			topic := pick(random, m.copies.plain[:])
			p.leaders[topic.partition(0)] = p.anyBroker() // A client's metadata may be stale.
			if p.send(topic, 0) != nil {
				_ = p.send(topic, 0) // This goes to the leader, and has been recorded.
			}
		}
	})
}

// startSuccessors starts the clients that move here with the promotion.
func (m *migration) startSuccessors() {
	const producer = "mirror.idempotent"
	m.expect(history.Send, producer, "", m.copies.plainPartitions())
	m.writeOncePromoted(m.idempotentProducer(producer, 3, m.copies.plainPartitions()))
	for i, name := range []string{"mirror.older", "mirror.kip890"} {
		t := m.copies.transactor(m.Env, name, i+1, i == 1)
		m.expect(history.Decide, name, "", t.topics[0].all())
		m.writeOncePromoted(t.run)
		m.AtEnd(t.audit)
	}
	m.writeOncePromoted(func(ctx context.Context, _ *rand.Rand) {
		k := m.keeper()
		defer k.close()
		_ = m.persist(ctx, k.readBack) // The audit asks again.
	})
}

func (m *migration) writeOncePromoted(client func(context.Context, *rand.Rand)) {
	m.Write(func(ctx context.Context, random *rand.Rand) {
		select {
		case <-m.promoted:
			client(ctx, random)
		case <-ctx.Done():
		}
	})
}

func (m *migration) keeper() *keeper {
	return &keeper{caller: m.newCaller(mirrorGroup, 1), env: m.Env, group: mirrorGroup, partition: m.copies.plain[0].partition(0)}
}

// auditGroups asks this cluster for the offsets that were committed at the source, in transactions or not.
func (m *migration) auditGroups(ctx context.Context) {
	k := m.keeper()
	defer k.close()
	if err := lab.Await(ctx, k.readBack); err != nil {
		m.History.Trouble(mirrorGroup, "unsettled", "its offset cannot be read: %v", err)
	}
	for _, theirs := range m.source.transactors {
		ours := m.copies.transactor(m.Env, theirs.name, 0, theirs.bumps)
		ours.ids = theirs.ids
		ours.audit(ctx)
	}
}
