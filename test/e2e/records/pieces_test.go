package records

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// leastMemory makes a node read Produce requests of over 4 MiB in pieces.
var leastMemory = tarntest.Set("tarn.memory.bytes", "67108864")

func TestARequestThatIsReadInPiecesGetsOneWholeReply(t *testing.T) {
	t.Parallel()
	const unknown = 300
	c := tarntest.Start(t, leastMemory, rig.NoCompaction, tarntest.Set(rig.FlushInterval, "1"))
	ids := [][16]byte{rig.CreateTopic(t, c, rig.Classic, "classic", 3), rig.CreateTopic(t, c, rig.Diskless, "diskless", 3)}
	conn, value := rig.Dial(t, c.Addr()), strings.Repeat("v", 100_000)
	sound, huge := rig.BatchOf(t, nil, value), rig.BatchOf(t, nil, strings.Repeat("v", 5<<20))

	for round, version := range []int16{3, 8, 9, 13} {
		request := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 30_000}
		request.UnknownTags.Set(99, []byte("passed over"))
		for i, name := range []string{"classic", "diskless"} {
			partitions := []kmsg.ProduceRequestTopicPartition{{Records: sound}, {Partition: 1, Records: huge}, {Partition: 2}}
			partitions[0].UnknownTags.Set(99, []byte("passed over"))
			for index := range int32(unknown) {
				partitions = append(partitions, kmsg.ProduceRequestTopicPartition{Partition: 3 + index})
			}
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: name, TopicID: ids[i], Partitions: partitions})
		}
		next := rig.FetchRequest("diskless", int64(round))
		require.NoError(t, conn.Send(request, next))

		topics := rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics
		require.Len(t, topics, 2)
		for _, topic := range topics {
			require.Len(t, topic.Partitions, 3+unknown)
			rig.RequireCode(t, nil, topic.Partitions[0].ErrorCode)
			require.EqualValues(t, round, topic.Partitions[0].BaseOffset)
			rig.RequireCode(t, kerr.MessageTooLarge, topic.Partitions[1].ErrorCode)
			require.NotZero(t, topic.Partitions[2].ErrorCode, "it has no records")
			for index, p := range topic.Partitions[3:] {
				require.EqualValues(t, 3+index, p.Partition)
				rig.RequireCode(t, kerr.UnknownTopicOrPartition, p.ErrorCode)
			}
		}
		fetched := rig.Reply[*kmsg.FetchResponse](t, conn, next).Topics[0].Partitions[0]
		require.Equal(t, []string{value}, rig.DecodeValues(t, fetched.RecordBatches), fmt.Sprint("version ", version))
	}
}

func TestARequestWhosePiecesRunPastItsEndClosesItsConnection(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, leastMemory)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	conn, request := rig.Dial(t, c.Addr()), rig.ProduceRequest("t", 0, make([]byte, 6<<20))
	frame := conn.Frame(request)[:4+5<<20]
	binary.BigEndian.PutUint32(frame, 5<<20)
	_, err := conn.Write(frame)
	require.NoError(t, err)
	_, err = conn.Receive(request)
	require.Error(t, err)
	require.Contains(t, c.Log(1), "run past the size that it claims")
}
