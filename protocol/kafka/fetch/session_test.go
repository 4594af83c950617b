package fetch

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestFetchSessionsKeepOnlyWhatFitsTheMemory(t *testing.T) {
	const memory = 64 << 20
	values, _, err := settings.Load(settings.Sources{Flags: []string{"tarn.memory.bytes=" + strconv.Itoa(memory)}})
	require.NoError(t, err)
	all := newSessions(values)
	open := func(name string, partitions int) int32 {
		topic := kmsg.FetchRequestTopic{Topic: name}
		for i := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: int32(i)})
		}
		request := &kmsg.FetchRequest{Version: 11, SessionEpoch: openingEpoch, Topics: []kmsg.FetchRequestTopic{topic}}
		s, err := all.open(request, sessionOwner{})
		require.NoError(t, err)
		all.finish(s)
		return s.id
	}
	open(strings.Repeat("n", 250), 1)
	require.Empty(t, all.byID, "no topic has so long a name")
	require.NotZero(t, open("t", memory/memoryPerEntry/2))
	require.NotZero(t, open("t", memory/memoryPerEntry/2))
	require.Zero(t, open("t", 1))
}
