package replica_test

import (
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// broker does with the rules what the partition actor and its supervisor do, over a log in memory.
type broker struct {
	*simulation
	id metadata.NodeID

	// On disk.
	log        *memoryLog // Nil if it holds no replica.
	dir        [16]byte
	cleanEpoch metadata.NodeEpoch
	damaged    bool // It has lost records, and may still count as a replica that has them.

	up           bool
	process      uint64
	lostProcess  uint64 // The last run that ended with a loss. What it proposed is lost too.
	registration *metadata.RegisterNode
	failed       bool
	seen         int // The raft index that it has reached.
	epoch        metadata.NodeEpoch
	assigned     *metadata.Partition
	leader       *replica.Leader
	standing     *fetch
	proposing    bool

	cutOffUntil, staleUntil time.Duration
}

type fetch struct {
	follower    *broker
	epoch       metadata.NodeEpoch
	leaderEpoch batch.LeaderEpoch
	position    replica.EpochEnd
	sent        time.Duration
}

func (b *broker) tick() {
	b.after(simTick/2+b.upTo(simTick), b.tick)
	if !b.up {
		if b.oneIn(4) {
			b.start()
		}
		return
	}
	if b.clock >= b.staleUntil && (!b.stormy || b.oneIn(2)) {
		b.catchUp(b.seen + b.random.IntN(len(b.images)-b.seen))
	}
	b.speak()
	switch {
	case b.leader != nil:
		if b.oneIn(2) {
			b.written++
			b.log.records = append(b.log.records, record{b.assigned.LeaderEpoch, b.written})
			b.leader.Appended(b.now(), b.log.end(), replica.NoCeiling)
		}
		b.progress()
	case b.hasRole() && b.assigned.Leader != metadata.NoNode && (b.standing == nil || b.clock > b.standing.sent+3*simTick):
		b.fetch()
	}
}

func (b *broker) hasRole() bool { return b.epoch != 0 && b.assigned != nil && !b.failed }

func (b *broker) epochIn(image *metadata.Image) metadata.NodeEpoch {
	if node := image.Nodes[b.id]; node != nil && node.Process == b.process {
		return node.Epoch
	}
	return 0
}

// start passes a read barrier, and takes stock of the disk.
func (b *broker) start() {
	b.up, b.seen = true, len(b.images)-1
	b.registration = &metadata.RegisterNode{
		Node: metadata.Node{ID: b.id, Process: b.process, Broker: true, Dirs: [][16]byte{b.dir}}, CleanEpoch: b.cleanEpoch,
	}
	if p := b.partition(); p == nil || !p.Replicas.Has(b.id) {
		b.log = nil
	} else if b.log == nil {
		b.registration.Missing = []metadata.PartitionID{simPartition}
	}
	b.cleanEpoch = -1
}

func (b *broker) stop(clean bool) {
	if !b.up {
		return
	}
	if clean && !b.failed && b.epoch != 0 {
		b.cleanEpoch = b.epoch
	}
	if b.oneIn(2) { // Otherwise it is back before anyone has noticed.
		b.fence(b)
	}
	b.resign()
	b.up, b.failed, b.proposing, b.epoch, b.assigned = false, false, false, 0, nil
	b.process++
	if b.log != nil && !clean {
		b.log.highWatermark = b.offsetUpTo(b.log.highWatermark)
	}
}

// loseData cuts the power of a running broker, and perhaps replaces its disk.
func (b *broker) loseData(wipe bool) {
	if !b.up {
		return
	}
	b.losses++
	b.stop(false)
	b.damaged, b.lostProcess = true, b.process
	if wipe {
		b.log = nil
		b.dir[0]++
	} else if b.log != nil {
		b.log.truncate(b.offsetUpTo(b.log.end()))
	}
}

// failDisk takes the replica offline until the broker restarts.
func (b *broker) failDisk() {
	if b.hasRole() {
		b.failed = true
		b.resign()
		process := b.process
		b.after(b.upTo(3*simMaxLag), func() {
			if b.process == process {
				b.stop(false)
			}
		})
	}
}

func (b *broker) resign() { b.leader, b.standing = nil, nil }

// catchUp applies metadata. The supervisor sees every image, and the actor only the last.
func (b *broker) catchUp(index int) {
	for b.seen < index {
		b.seen++
		if p := b.images[b.seen].Partition(simPartition); p != nil && !p.Replicas.Has(b.id) && b.log != nil {
			b.resign()
			b.log, b.assigned = nil, nil
			b.checkCandidates()
		}
	}
	image := b.images[b.seen]
	p := image.Partition(simPartition)
	if b.epoch = b.epochIn(image); b.epoch == 0 || p == nil || !p.Replicas.Has(b.id) {
		return
	}
	if b.log == nil {
		b.log = &memoryLog{}
	}
	if b.assigned != nil && b.assigned.LeaderEpoch != p.LeaderEpoch {
		b.resign()
	}
	if b.assigned = p; p.Leader != b.id || b.failed {
		return
	}
	minISR, _ := strconv.Atoi(image.Topics.Get(simPartition.Topic).Configs[minISRKey])
	limits := replica.Limits{MinISR: minISR, MaxLag: simMaxLag}
	if b.leader == nil {
		b.log.begun = p.LeaderEpoch
		b.leader = replica.NewLeader(b.now(), p, limits, b.log.highWatermark, b.log.end())
	} else {
		b.leader.Update(b.now(), p, limits)
	}
	b.progress()
}

// speak tells the controller what it needs to hear, other than ISR changes.
func (b *broker) speak() {
	var change metadata.Change
	switch {
	case b.proposing:
		return
	case b.epoch == 0:
		change = b.registration
	case b.images[b.seen].Nodes[b.id].Fenced:
		change = &metadata.FenceNode{Node: b.id, Epoch: b.epoch}
	case b.assigned == nil || b.assigned.Failed.Has(b.id):
		return
	case b.failed:
		change = b.update(metadata.ReplicaUpdate{Failed: true})
	case b.assigned.AwaitsReport(b.id):
		change = b.update(metadata.ReplicaUpdate{Report: &metadata.ReportLog{
			LeaderEpoch: b.assigned.LeaderEpoch, LastEpoch: b.log.lastEpoch(), End: b.log.end(),
		}})
	default:
		return
	}
	b.proposing = true
	b.propose(change, func() { b.proposing = false })
}

func (b *broker) update(update metadata.ReplicaUpdate) metadata.Change {
	update.Partition = simPartition
	return &metadata.UpdateReplicas{Node: b.id, Epoch: b.epoch, Updates: []metadata.ReplicaUpdate{update}}
}

// propose repeats a record until the broker has seen it applied. As in the quorum, it may apply
// after its process has died, but not once the next one has started.
func (b *broker) propose(change metadata.Change, answered func()) {
	process := b.process
	b.after(b.delay(), func() {
		if b.process != process && (b.up || b.process > process+1 || b.lostProcess == b.process) {
			return
		}
		b.apply(change)
		index := len(b.images) - 1
		b.after(max(b.delay(), b.staleUntil-b.clock), func() {
			switch {
			case b.process != process:
			case b.stormy && b.oneIn(10):
				b.propose(change, answered)
			default:
				b.catchUp(index)
				answered()
			}
		})
	})
}

func (b *broker) progress() {
	l := b.leader
	if l.HighWatermark() > b.log.highWatermark {
		b.log.highWatermark = l.HighWatermark()
		b.expose(b)
	}
	if b.assigned.LeaderEpoch == b.partition().LeaderEpoch {
		b.check(b.log.holds(b.committed), "the leader lacks committed records")
		b.check(!l.Established() || int(l.HighWatermark()) >= len(b.committed), "an established leader's high watermark is below an earlier one")
	}
	change := l.Propose(b.now(), func(id metadata.NodeID, epoch metadata.NodeEpoch) bool {
		image := b.images[b.seen]
		return image.CanServe(b.assigned, id) && image.Nodes[id].Epoch == epoch
	})
	if change != nil {
		b.propose(b.update(metadata.ReplicaUpdate{ISR: change}), func() {
			if b.leader == l {
				l.Answered()
				b.progress()
			}
		})
	}
}

func (b *broker) fetch() {
	f := &fetch{
		follower: b, epoch: b.epoch, leaderEpoch: b.assigned.LeaderEpoch, sent: b.clock,
		position: replica.EpochEnd{Epoch: b.log.lastEpoch(), End: b.log.end()},
	}
	b.standing = f
	leader := b.brokers[b.assigned.Leader]
	b.send(b, leader, func() { leader.serve(f) })
}

func (b *broker) serve(f *fetch) {
	follower := f.follower
	answer := func(take func()) {
		b.send(b, follower, func() {
			if follower.standing == f {
				follower.standing = nil
				take()
			}
		})
	}
	if b.leader == nil || f.leaderEpoch != b.assigned.LeaderEpoch {
		return
	}
	if at, diverged := replica.Diverges(b.log, f.position); diverged {
		b.check(at.End >= 0, "a follower is ahead of its leader's epoch")
		answer(func() {
			b.truncations++
			follower.log.truncate(replica.TruncationPoint(follower.log, follower.log.end(), at))
			b.checkCandidates()
		})
	} else if b.leader.Fetched(b.now(), follower.id, f.epoch, 0, f.position.End) {
		b.progress()
		records, highWatermark := b.log.records[f.position.End:], b.log.highWatermark
		if b.stormy && b.oneIn(3) {
			records = records[:b.random.IntN(len(records)+1)]
		}
		answer(func() {
			log := follower.log
			log.records = append(log.records, records...)
			if shown := min(highWatermark, log.end()); shown > log.highWatermark {
				log.highWatermark = shown
				b.expose(follower)
			}
		})
	}
}

type record struct {
	epoch batch.LeaderEpoch
	value int32
}

type memoryLog struct {
	records       []record
	highWatermark batch.Offset
	begun         batch.LeaderEpoch // The last epoch that it led, which may have no records.
}

func (l *memoryLog) end() batch.Offset { return batch.Offset(len(l.records)) }

func (l *memoryLog) lastEpoch() batch.LeaderEpoch {
	if len(l.records) == 0 {
		return -1
	}
	return l.records[len(l.records)-1].epoch
}

func (l *memoryLog) holds(records []record) bool {
	return len(records) == 0 || (l != nil && len(l.records) >= len(records) && slices.Equal(l.records[:len(records)], records))
}

// truncate leaves the old array alone, as answers on their way share it.
func (l *memoryLog) truncate(end batch.Offset) {
	l.records, l.highWatermark = slices.Clip(l.records[:end]), min(l.highWatermark, end)
}

func (l *memoryLog) EndOfEpoch(epoch batch.LeaderEpoch) (batch.LeaderEpoch, batch.Offset) {
	end := sort.Search(len(l.records), func(i int) bool { return l.records[i].epoch > epoch })
	switch {
	case epoch < 0 || epoch > max(l.begun, l.lastEpoch()):
		return -1, -1
	case end == 0:
		return epoch, 0
	}
	return l.records[end-1].epoch, batch.Offset(end)
}
