package lab

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

func TestAGateKnowsFollowersAndZones(t *testing.T) {
	callerOf := func(clientID string, request kmsg.Request) Party {
		frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, 1)
		return kafkaCaller(nil, bufio.NewReaderSize(bytes.NewReader(frame), maxGreetingSize))
	}
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version = 17
	require.Equal(t, Stranger, callerOf("audit", fetch))
	require.Equal(t, Clients(2), callerOf("tailer,zone_id=z2", kmsg.NewPtrApiVersionsRequest()))
	fetch.ReplicaState.ID = 3
	require.Equal(t, Party(3), callerOf("tarn-replica-fetcher", fetch))
}

// dialThroughGate returns both ends of a connection from node 1 to node 2.
func dialThroughGate(t *testing.T, network *Network) (g *gate, near, far net.Conn) {
	var p ports
	t.Cleanup(p.release)
	target, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer target.Close()
	g = &gate{network: network, link: QuorumLink, node: 2, address: p.take(), target: target.Addr().String(), caller: knownCaller(1)}
	require.NoError(t, g.open())
	t.Cleanup(g.shut)
	t.Cleanup(network.close)
	near, err = net.Dial("tcp", g.address)
	require.NoError(t, err)
	far, err = target.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return g, near, far
}

func pass(t *testing.T, from, to net.Conn, text string) {
	_, err := io.WriteString(from, text)
	require.NoError(t, err)
	got := make([]byte, len(text))
	_, err = io.ReadFull(to, got)
	require.NoError(t, err)
	require.Equal(t, text, string(got))
}

func TestHeldBytesArriveOnlyWhenTheRuleIsLifted(t *testing.T) {
	network := newNetwork()
	rule := Rule{From: []Party{1}, To: []Party{2}, Links: AnyLink, Hold: true}
	lift := network.Impose(rule)
	_, near, far := dialThroughGate(t, network)
	_, err := io.WriteString(near, "late")
	require.NoError(t, err)
	pass(t, far, near, "the other way is open")
	network.Cut(2)
	got, _ := io.ReadAll(far)
	require.Empty(t, got)

	_, near, far = dialThroughGate(t, network)
	_, err = io.WriteString(near, "late")
	require.NoError(t, err)
	near.Close()
	lift()
	got, _ = io.ReadAll(far)
	require.Equal(t, "late", string(got))
}

func TestADroppedReplyFollowsADeliveredRequest(t *testing.T) {
	network := newNetwork()
	rule := Rule{From: []Party{2}, To: []Party{1}, Links: AnyLink, DropReplies: 1}
	network.Impose(rule, rule.Reversed())
	g, near, far := dialThroughGate(t, network)
	pass(t, near, far, "request")
	_, err := io.WriteString(far, "reply")
	require.NoError(t, err)
	got, _ := io.ReadAll(near)
	require.Empty(t, got)

	g.shut()
	_, err = net.Dial("tcp", g.address)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func startDirStore(t *testing.T) (s *Store, endpoint string) {
	s, err := startStore(t.Context(), newMachine(nil), DirBackend, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(s.close)
	settings, err := s.settingsFor(1)
	require.NoError(t, err)
	return s, settings["ursa.storage.s3.endpoint"]
}

func TestTheDirectoryServesTarnsS3Client(t *testing.T) {
	s, endpoint := startDirStore(t)
	config := s.config
	config.Endpoint, config.PathStyle = endpoint, true
	client, err := s3.New(config)
	require.NoError(t, err)
	for _, key := range []string{"a/1", "a/2", "b/1"} {
		require.NoError(t, client.Put(t.Context(), key, []byte("0123456789")))
	}
	part := make([]byte, 3)
	require.NoError(t, client.Get(t.Context(), "a/1", 4, part))
	require.Equal(t, "456", string(part))
	require.NoError(t, client.Delete(t.Context(), "a/1"))
	require.ErrorIs(t, client.Get(t.Context(), "a/1", 0, part), object.ErrNotFound)
	var listed []object.Info
	require.NoError(t, client.List(t.Context(), "a/", func(info object.Info) error { listed = append(listed, info); return nil }))
	require.Len(t, listed, 1)
	require.Equal(t, object.Info{Key: "a/2", Size: 10, Modified: listed[0].Modified}, listed[0])
}

func TestADeniedPutLandsAndACutGetEndsEarly(t *testing.T) {
	s, endpoint := startDirStore(t)
	s.Impose(StoreRule{Nodes: []*Node{{ID: 1}}, Chance: 1, DenyPut: true, CutGet: true})
	request, err := http.NewRequest(http.MethodPut, endpoint+"/tarn/key", strings.NewReader("0123456789"))
	require.NoError(t, err)
	put, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer put.Body.Close()
	require.Equal(t, http.StatusInternalServerError, put.StatusCode)

	get, err := http.Get(endpoint + "/tarn/key")
	require.NoError(t, err)
	defer get.Body.Close()
	body, err := io.ReadAll(get.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, "01234", string(body))
}
