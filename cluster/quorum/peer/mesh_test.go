package peer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

const patience = 20 * time.Second

const (
	echo uint16 = iota
	refuse
	hang
	measure
)

func handle(ctx context.Context, from NodeID, request Request) ([]byte, error) {
	switch request.Kind {
	case refuse:
		return nil, refusal.New(kerr.DuplicateVoter, "not you, node %d", from)
	case hang:
		<-ctx.Done()
	case measure:
		size, err := io.Copy(io.Discard, request.Body)
		return fmt.Append(nil, size), err
	}
	return request.Payload, nil
}

type testMesh struct {
	*Mesh
	address string
	gone    chan NodeID
}

func start(t *testing.T, node NodeID, cluster string) testMesh {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	gone := make(chan NodeID, 100)
	m := New(Config{
		Node: node, Cluster: cluster, Listener: listener, Handle: handle,
		Changed: func() {}, Gone: func(node NodeID) { gone <- node },
	})
	m.Start()
	t.Cleanup(m.Close)
	return testMesh{m, listener.Addr().String(), gone}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, time.Millisecond)
}

func join(t *testing.T, dialler, listener testMesh) {
	t.Helper()
	dialler.Keep([]string{listener.address})
	eventually(t, func() bool { return dialler.Linked(listener.config.Node) && listener.Linked(dialler.config.Node) })
}

func TestEitherEndCallsAndNoCallWaitsForAnother(t *testing.T) {
	a, b := start(t, 1, "c"), start(t, 2, "")
	_, err := a.Call(t.Context(), 2, Request{})
	require.ErrorIs(t, err, ErrNoLink)
	join(t, b, a)

	ctx, abandon := context.WithCancel(t.Context())
	hung := make(chan error)
	go func() {
		_, err := a.Call(ctx, 2, Request{Kind: hang})
		hung <- err
	}()
	large := bytes.Repeat([]byte("large"), 1<<20)
	for _, payload := range [][]byte{{}, []byte("small"), large} {
		for node, caller := range map[NodeID]testMesh{2: a, 1: b} {
			reply, err := caller.Call(t.Context(), node, Request{Kind: echo, Payload: payload})
			require.NoError(t, err)
			require.True(t, bytes.Equal(payload, reply))
		}
	}
	abandon()
	require.ErrorIs(t, <-hung, context.Canceled)

	_, err = a.Call(t.Context(), 2, Request{Kind: refuse, Body: bytes.NewReader(large), BodyBytes: int64(len(large))})
	require.ErrorIs(t, err, kerr.DuplicateVoter)
	assert.Equal(t, "not you, node 1", *refusal.Message(err))
	reply, err := a.Call(t.Context(), 2, Request{Kind: measure, Body: bytes.NewReader(large), BodyBytes: int64(len(large))})
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprint(len(large)), string(reply))
}

func TestADeadNodeIsGoneAndThenUnreachable(t *testing.T) {
	a, b := start(t, 1, "c"), start(t, 2, "c")
	join(t, b, a)
	assert.False(t, b.Unreachable(1))
	a.Close()
	assert.EqualValues(t, 1, <-b.gone)
	eventually(t, func() bool { return b.Unreachable(1) })
}

func TestANodeRecognisesItsOwnAddress(t *testing.T) {
	a := start(t, 1, "")
	a.Keep([]string{a.address})
	eventually(t, func() bool { return a.Contact(a.address) == Contact{Answered: true, Node: 1} })
	assert.False(t, a.Linked(1))
}

func TestLinksDoNotJoinClusters(t *testing.T) {
	a, b := start(t, 1, ""), start(t, 2, "theirs")
	join(t, b, a)
	a.SetCluster("ours")
	eventually(t, func() bool { return errors.Is(b.Contact(a.address).Err, ErrOtherCluster) && !a.Linked(2) })
}

func TestALiveNodeKeepsItsID(t *testing.T) {
	a, b := start(t, 1, "c"), start(t, 2, "c")
	join(t, b, a)
	for _, id := range []NodeID{1, 2} {
		twin := start(t, id, "c")
		twin.Keep([]string{a.address})
		eventually(t, func() bool { return errors.Is(twin.Contact(a.address).Err, ErrDuplicate) })
	}
	assert.Empty(t, a.gone)
}

func TestARestartedNodeDisplacesItsSilentPredecessor(t *testing.T) {
	a, b := start(t, 1, "c"), start(t, 2, "c")
	silent, err := net.Dial("tcp", a.address)
	require.NoError(t, err)
	defer silent.Close()
	require.NoError(t, writeHello(silent, hello{Node: 2, Process: b.process + 1}))
	eventually(t, func() bool { return a.Linked(2) })

	b.Keep([]string{a.address})
	eventually(t, func() bool { return b.Contact(a.address) != Contact{} })
	require.NoError(t, b.Contact(a.address).Err)
	assert.EqualValues(t, 2, <-a.gone)
}

func TestStrayClientsGetAClosedConnection(t *testing.T) {
	a := start(t, 1, "c")
	for name, opening := range map[string]string{
		"HTTP":            "GET / HTTP/1.1\r\n\r\n",
		"Kafka":           "\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff",
		"oversized hello": "TARN\x00\x01\xff\xff",
		"malformed hello": "TARN\x00\x01\x00\x01\xff",
	} {
		conn, err := net.Dial("tcp", a.address)
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(conn, opening)
		require.NoError(t, err)
		reply, err := io.ReadAll(conn)
		assert.Empty(t, reply, name)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, name)
		conn.Close()
	}
	join(t, start(t, 2, "c"), a)
}

func TestUnknownVersionsAndOversizedFramesAreRefused(t *testing.T) {
	_, err := readHello(bytes.NewReader([]byte("TARN\x00\x07\x00\x00")))
	assert.ErrorContains(t, err, "unknown link version 7")

	head := make([]byte, frameHeadBytes)
	binary.BigEndian.PutUint32(head[2:], MaxPayloadBytes+1)
	_, err = readFrame(bytes.NewReader(head))
	assert.ErrorContains(t, err, "over the limit")
}
