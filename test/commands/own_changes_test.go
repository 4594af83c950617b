package commands

import (
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/tarntest"
)

// lateLink stands between a broker and its controller.
type lateLink struct {
	held sync.RWMutex
}

// lateness is well within what a broker waits for another, and far more than a request takes.
const lateness = 200 * time.Millisecond

// holdUp keeps back what the controller says, from now and for a while.
func (l *lateLink) holdUp() {
	l.held.Lock()
	time.AfterFunc(lateness, l.held.Unlock)
}

func (l *lateLink) relay(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	buffer := make([]byte, 32<<10)
	for n, err := far.Read(buffer); err == nil; n, err = far.Read(buffer) {
		l.held.RLock()
		_, _ = near.Write(buffer[:n]) // A failure ends the copy above, and so this loop.
		l.held.RUnlock()
	}
}

// withALateBroker starts two brokers, of which the second hears from the controller through the link.
func withALateBroker(t *testing.T) (first, second shell, link *lateLink) {
	_, c := newShell(t, tarntest.Brokers(2), tarntest.Controllers(1))
	proxy, err := net.Listen("tcp", tarntest.FreeAddr(t))
	require.NoError(t, err)
	t.Cleanup(func() { proxy.Close() })
	link = new(lateLink)
	go func() {
		for near, err := proxy.Accept(); err == nil; near, err = proxy.Accept() {
			go link.relay(near, c.ControllerAddr(3))
		}
	}()
	c.Set(2, "controller.quorum.voters", "3@"+proxy.Addr().String())
	c.Restart(2)
	return shell{t, c.BrokerAddr(1)}, shell{t, c.BrokerAddr(2)}, link
}

func TestAScriptSeesItsOwnChangesThroughABrokerThatHearsOfThemLate(t *testing.T) {
	first, second, link := withALateBroker(t)
	writer, reader := first.client().SeedBrokers()[0], second.client().SeedBrokers()[0]
	change := func(request kmsg.Request) {
		link.holdUp()
		_, err := writer.Request(t.Context(), request)
		require.NoError(t, err)
	}
	describe := func(topics ...kmsg.MetadataRequestTopic) []kmsg.MetadataResponseTopic {
		response, err := (&kmsg.MetadataRequest{Topics: topics}).RequestWith(t.Context(), reader)
		require.NoError(t, err)
		return response.Topics
	}
	create := func(name string) kmsg.Request {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}
		return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	}
	named := kmsg.MetadataRequestTopic{Topic: new("t")}

	change(create("t"))
	require.Len(t, describe(), 1)
	change(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 3}}})
	require.Len(t, describe(named)[0].Partitions, 3)
	change(&kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}})
	require.Equal(t, kerr.UnknownTopicOrPartition.Code, describe(named)[0].ErrorCode)
	change(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{named}, AllowAutoTopicCreation: true})
	require.Len(t, describe(), 1)

	change(create("u"))
	require.Contains(t, second.run("status"), "2 in 2 topics")
	change(create("v"))
	require.Regexp(t, `\nv +classic`, second.run("topic list"))
}

func TestWithoutAQuorumTopicsAreStillListed(t *testing.T) {
	sh, c := newShell(t, tarntest.Brokers(2), tarntest.Controllers(1))
	sh.run("topic create t")
	c.Stop(3)
	require.Regexp(t, `\nt +classic`, sh.run("topic list"))
	sh.servers = c.BrokerAddr(2)
	listed, err := kadm.NewClient(sh.client()).ListTopics(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"t"}, listed.Names())
}
