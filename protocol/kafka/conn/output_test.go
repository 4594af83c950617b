package conn_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/protocol/kafka/fetch"
)

func TestAFetchReplyHasTheBytesThatKmsgWouldGiveItAtEveryVersion(t *testing.T) {
	served := conn.ServedVersions(t, kmsg.Fetch)
	for version := served.Min; version <= served.Max; version++ {
		for seed := range uint64(100) {
			reply := randomFetchReply(rand.New(rand.NewPCG(seed, 0)), version)
			want := []byte{0, 0, 0, 0, 0, 0, 0, 42}
			if reply.IsFlexible() {
				want = append(want, 0)
			}
			want = reply.AppendTo(want)
			binary.BigEndian.PutUint32(want, uint32(len(want)-4))

			client := &recordingConn{}
			require.NoError(t, conn.WriteRecords(client, 42, reply))
			require.Equal(t, want, client.written.Bytes(), "version %d, seed %d", version, seed)
		}
	}
}

// randomFetchReply gives each partition's records both to kmsg and to our encoder.
func randomFetchReply(random *rand.Rand, version int16) *fetch.Reply {
	reply := &fetch.Reply{FetchResponse: kmsg.NewPtrFetchResponse()}
	reply.Version, reply.ThrottleMillis, reply.ErrorCode, reply.SessionID = version, random.Int32(), int16(random.IntN(3)), random.Int32()
	sometimes := func() bool { return random.IntN(2) == 0 }
	for i := range random.IntN(4) {
		topic := kmsg.FetchResponseTopic{Topic: strings.Repeat("t", random.IntN(250)), TopicID: [16]byte{0: 1, 15: byte(i)}}
		for j := range random.IntN(4) {
			p := kmsg.NewFetchResponseTopicPartition()
			p.Partition, p.ErrorCode, p.PreferredReadReplica = random.Int32(), int16(random.IntN(3)), random.Int32N(3)-1
			p.HighWatermark, p.LastStableOffset, p.LogStartOffset = random.Int64(), random.Int64(), random.Int64()
			if sometimes() {
				aborted := kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: random.Int64(), FirstOffset: random.Int64()}
				p.AbortedTransactions = slices.Repeat([]kmsg.FetchResponseTopicPartitionAbortedTransaction{aborted}, random.IntN(3))
			}
			if sometimes() {
				p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = random.Int32N(2), random.Int64N(2)
			}
			if version >= 16 && sometimes() {
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = random.Int32N(2), random.Int32N(2)
				broker := kmsg.FetchResponseBroker{NodeID: random.Int32(), Host: topic.Topic, Port: 9092}
				if sometimes() {
					broker.Rack = new("z1")
				}
				reply.Brokers = append(reply.Brokers, broker)
			}
			if p.RecordBatches = []byte{}; sometimes() {
				p.RecordBatches = bytes.Repeat([]byte{byte(random.Int())}, 1+random.IntN(1<<random.IntN(16)))
				reply.Parts = append(reply.Parts, conn.Part{Topic: i, Partition: j, Records: fixedRecords{bytes: p.RecordBatches}, InMemory: sometimes()})
				reply.RecordBytes += len(p.RecordBatches)
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		reply.Topics = append(reply.Topics, topic)
	}
	return reply
}

type fixedRecords struct {
	msg.Records
	bytes []byte
}

func (r fixedRecords) Size() int { return len(r.bytes) }

func (r fixedRecords) AppendTo(pieces net.Buffers) net.Buffers { return append(pieces, r.bytes) }

func (r fixedRecords) SendTo(w io.Writer) error {
	_, err := w.Write(r.bytes)
	return err
}

type recordingConn struct {
	net.Conn
	written bytes.Buffer
}

func (c *recordingConn) Write(p []byte) (int, error)      { return c.written.Write(p) }
func (c *recordingConn) SetWriteDeadline(time.Time) error { return nil }
