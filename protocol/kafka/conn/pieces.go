package conn

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Clients fill a Produce request up to Kafka's limit of 100 MiB, which a small node cannot hold at once.
// It reads such a request a partition at a time. Each piece goes its way like a pipelined request of
// its own, within the same budgets, and their answers are put together into one reply.
const (
	// wholeShare is the part of a node's memory that one request may take whole.
	wholeShare = 16
	// The answers to pieces draw on no budget. Instead only wideRequests requests at a time may go on
	// beyond freeElements pieces.
	wideRequests = 2
)

// pieceLimits says which Produce requests are read in pieces.
type pieceLimits struct {
	wholeBytes int // The largest request that is read whole.
	batchBytes int // The largest piece.
	wide       *semaphore.Weighted
}

func newPieceLimits(values *settings.Values) pieceLimits {
	limits := pieceLimits{wholeBytes: math.MaxInt32, batchBytes: math.MaxInt32, wide: semaphore.NewWeighted(wideRequests)}
	if memory := settings.TarnMemoryBytes.Of(values); memory > 0 {
		limits.wholeBytes = int(min(memory/wholeShare, math.MaxInt32))
	}
	if !settings.SocketRequestMaxBytes.IsSet(values) {
		limits.batchBytes = limits.wholeBytes
	}
	return limits
}

// piece is a call's part in a request that is read in pieces.
type piece struct {
	// reply gathers the answers of all the pieces. Conn.writing guards it.
	reply *kmsg.ProduceResponse
	// last marks the piece that sends the reply. It has no partition.
	last bool
}

// collect adds a piece's answer to the reply, and returns that once it is whole.
func (p *piece) collect(answer kmsg.Response) kmsg.Response {
	produced, _ := answer.(*kmsg.ProduceResponse)
	if produced == nil { // acks=0
		return nil
	}
	if p.last {
		return p.reply
	}
	topic, topics := produced.Topics[0], p.reply.Topics
	if n := len(topics) - 1; n >= 0 && topics[n].Topic == topic.Topic && topics[n].TopicID == topic.TopicID {
		topics[n].Partitions = append(topics[n].Partitions, topic.Partitions...)
	} else {
		p.reply.Topics = append(topics, topic)
	}
	for _, broker := range produced.Brokers {
		sameNode := func(named kmsg.ProduceResponseBroker) bool { return named.NodeID == broker.NodeID }
		if !slices.ContainsFunc(p.reply.Brokers, sameNode) {
			p.reply.Brokers = append(p.reply.Brokers, broker)
		}
	}
	return nil
}

// pieceReader reads one Produce request in pieces.
type pieceReader struct {
	frameStream
	whole         frame // It has no bytes, but says what the produce quota made of the request.
	correlationID int32
	clientID      string
	head          kmsg.ProduceRequest // Without topics.
	reply         *kmsg.ProduceResponse

	elements int
	faults   int         // Counts the refused records.
	overdue  *time.Timer // Set once the request counts among the wide ones.
}

// readPieces reads a Produce request whose size has been consumed, and sets each piece going.
func (c *Conn) readPieces(whole frame) error {
	r := &pieceReader{whole: whole, reply: kmsg.NewPtrProduceResponse()}
	r.conn, r.left = c, whole.unreadBytes
	defer r.leaveWide()
	r.readHead()
	for topics := r.length(); topics > 0 && r.err == nil; topics-- {
		r.readTopic()
	}
	r.skipTags()
	r.skip(r.left)
	if r.err == nil {
		r.beginPiece(whole, nil, nil)
	}
	return r.err
}

func (r *pieceReader) readHead() {
	const firstWithRecordBatches = 3
	r.int16() // The key.
	r.head.Version = r.int16()
	if r.head.Version < firstWithRecordBatches || r.head.Version > r.conn.server.routes[kmsg.Produce].Max {
		r.refuse("version %d is not supported", r.head.Version)
	}
	r.correlationID = r.int32()
	if id := r.text(maxStringBytes); id != nil { // Its length has the old form in every version.
		r.clientID = *id
	}
	r.flexible = r.head.IsFlexible()
	r.skipTags()
	r.head.TransactionID = r.text(maxStringBytes)
	r.head.Acks = r.int16()
	r.head.TimeoutMillis = r.int32()
}

func (r *pieceReader) readTopic() {
	const firstWithTopicIDs = 13
	r.countElement()
	var topic kmsg.ProduceRequestTopic
	if r.head.Version >= firstWithTopicIDs {
		r.fill(topic.TopicID[:])
	} else if name := r.text(metadata.MaxTopicNameLength); name != nil {
		topic.Topic = *name
	}
	for partitions := r.length(); partitions > 0 && r.err == nil; partitions-- {
		r.readPartition(topic)
	}
	r.skipTags()
}

func (r *pieceReader) readPartition(topic kmsg.ProduceRequestTopic) {
	r.countElement()
	index := r.int32()
	size := max(r.length(), 0)
	records := frame{budget: r.whole.budget, overQuota: r.whole.overQuota}
	var unread error
	if limit := r.conn.server.pieces.batchBytes; size > limit {
		r.skip(size)
		unread = refusal.New(kerr.MessageTooLarge,
			"the batch has %d bytes, and a broker with this much memory takes %d unless socket.request.max.bytes is set", size, limit)
	} else if r.claim(size) {
		r.err = r.conn.readBody(&records, size, kmsg.Produce)
	}
	if r.err != nil {
		records.release()
		return
	}
	topic.Partitions = []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: records.bytes}}
	r.beginPiece(records, []kmsg.ProduceRequestTopic{topic}, unread)
	r.skipTags()
}

// beginPiece makes a call of a piece, which takes the frame over. The last piece has no topics.
func (r *pieceReader) beginPiece(f frame, topics []kmsg.ProduceRequestTopic, unread error) {
	c, request := r.conn, r.head
	request.Topics = topics
	in := c.newCall(kmsg.Produce, r.correlationID, f)
	in.ClientID, in.Request, in.Unread, in.Faults = r.clientID, &request, unread, r.faults
	in.piece = &piece{reply: r.reply, last: topics == nil}
	r.err = in.reserveShare(2 * len(topics)) // A topic and a partition.
	if r.err != nil {
		f.release()
		return
	}
	c.begin(in)
	r.faults = in.Faults
}

// countElement holds the request to tarn.request.max.elements, and makes a wide one wait for its turn.
func (r *pieceReader) countElement() {
	c, b := r.conn, r.whole.budget
	r.elements++
	if r.elements > b.maxElements {
		r.refuse("it lists more than %d topics and partitions, which is tarn.request.max.elements", b.maxElements)
	}
	if r.elements <= freeElements || r.overdue != nil || r.err != nil {
		return
	}
	r.err = b.acquire(c.Reading, c.server.pieces.wide, 1)
	if r.err == nil {
		r.overdue = time.AfterFunc(frameSilence+time.Duration(r.left/slowestBytesPerSecond)*time.Second, c.abort)
	}
}

func (r *pieceReader) leaveWide() {
	if r.overdue != nil {
		r.overdue.Stop()
		r.conn.server.pieces.wide.Release(1)
	}
}
