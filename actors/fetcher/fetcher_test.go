package fetcher_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/fetcher"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

var errGone = errors.New("the leader is gone")

// rig is a fetcher, a leader on the far end of a pipe, and a follower. It must run in a synctest bubble.
type rig struct {
	t *testing.T
	*shell.Ref
	incarnations atomic.Int32

	fetches    chan fetch
	hurries    atomic.Int32
	deliveries chan *msg.Deliver
	// Each of these makes a neighbour fail or panic, once.
	refuseDial, panicDial, panicWrite, panicDeliver atomic.Bool
}

// fetch is a request that the leader has parked.
type fetch struct {
	*kmsg.FetchRequest
	conn net.Conn
}

type receiver func(message any)

func (r receiver) Send(message any) { r(message) }

type buggyConn struct {
	net.Conn
	panics *atomic.Bool
}

func (c buggyConn) Write(p []byte) (int, error) {
	panicIf(c.panics)
	return c.Conn.Write(p)
}

func panicIf(armed *atomic.Bool) {
	if armed.Swap(false) {
		panic("a bug")
	}
}

func run(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		values, _, err := settings.Load(settings.Sources{})
		require.NoError(t, err)
		r := &rig{t: t, fetches: make(chan fetch, 16), deliveries: make(chan *msg.Deliver, 16)}
		config := fetcher.Config{
			Node: 2, Settings: values, Dial: r.dial, Address: func() (string, error) { return "leader", nil },
		}
		stage := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry())
		defer stage.Close()
		r.Ref = stage.Spawn("fetcher", fetcher.ErrStopped, func() shell.Behavior {
			r.incarnations.Add(1)
			return fetcher.New(config)
		})
		defer func() { <-r.Stop() }()
		test(t, r)
	})
}

func (r *rig) dial(context.Context, string) (net.Conn, error) {
	panicIf(&r.panicDial)
	if r.refuseDial.Swap(false) {
		return nil, errGone
	}
	ours, theirs := net.Pipe()
	go r.serve(theirs)
	return buggyConn{ours, &r.panicWrite}, nil
}

func (r *rig) serve(conn net.Conn) {
	for {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		if kmsg.Key(binary.BigEndian.Uint16(frame)) != kmsg.Fetch {
			r.hurries.Add(1)
			continue
		}
		request := &kmsg.FetchRequest{Version: int16(binary.BigEndian.Uint16(frame[2:]))}
		clientIDBytes := binary.BigEndian.Uint16(frame[8:])
		if err := request.ReadFrom(frame[10+clientIDBytes+1:]); err != nil { // After the header's empty tags.
			r.t.Error(err)
		}
		r.fetches <- fetch{request, conn}
	}
}

// offsets returns the fetch's offset for each partition that it names.
func (f fetch) offsets() map[int32]int64 {
	offsets := map[int32]int64{}
	for _, topic := range f.Topics {
		for _, p := range topic.Partitions {
			offsets[p.Partition] = p.FetchOffset
		}
	}
	return offsets
}

// answer sends some partitions a record each, in session 7.
func (r *rig) answer(f fetch, partitions ...int32) {
	var topic kmsg.FetchResponseTopic
	for _, index := range partitions {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.HighWatermark, p.RecordBatches = index, 100, []byte("records")
		topic.Partitions = append(topic.Partitions, p)
	}
	response := kmsg.FetchResponse{Version: f.Version, SessionID: 7, Topics: []kmsg.FetchResponseTopic{topic}}
	frame := response.AppendTo([]byte{0, 0, 0, 1, 0})
	_, err := f.conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	require.NoError(r.t, err)
}

func (r *rig) wish(partition int32, end batch.Offset) *msg.Follow {
	follower := receiver(func(message any) {
		panicIf(&r.panicDeliver)
		r.deliveries <- message.(*msg.Deliver)
	})
	return &msg.Follow{Partition: metadata.PartitionID{Index: partition}, Follower: follower, Span: msg.Span{End: end}}
}

func (r *rig) follow(partition int32, end batch.Offset) *msg.Follow {
	follow := r.wish(partition, end)
	r.Send(follow)
	synctest.Wait()
	return follow
}

// followBoth has partitions 0 and 1 in the session, and returns the parked fetch.
func (r *rig) followBoth() (first, second *msg.Follow, parked fetch) {
	first, second = r.follow(0, 10), r.follow(1, 20)
	r.answer(<-r.fetches)
	return first, second, <-r.fetches
}

// requireRestart checks that the fetcher has restarted once, has told the followers of these Follows, and works.
func (r *rig) requireRestart(follows ...*msg.Follow) {
	r.t.Helper()
	time.Sleep(time.Second)
	require.EqualValues(r.t, 2, r.incarnations.Load())
	var dismissed []*msg.Follow
	for len(r.deliveries) > 0 {
		m := <-r.deliveries
		require.ErrorIs(r.t, m.Err, fetcher.ErrStopped)
		dismissed = append(dismissed, m.For)
	}
	for _, follow := range follows {
		require.True(r.t, slices.Contains(dismissed, follow), "nobody answered %+v", follow)
	}
	r.follow(5, 50)
	require.Equal(r.t, map[int32]int64{5: 50}, (<-r.fetches).offsets())
}

func TestTheNextFetchWaitsForTheFollowersAndNamesOnlyWhatHasChanged(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		first, _, parked := r.followBoth()
		r.answer(parked, 0)
		m := <-r.deliveries
		require.Same(t, first, m.For)
		require.Equal(t, "records", string(m.Records))
		require.EqualValues(t, 100, m.HighWatermark)
		synctest.Wait()
		require.Empty(t, r.fetches)

		m.Answer(r.wish(0, 11), nil)
		next := <-r.fetches
		require.EqualValues(t, 7, next.SessionID)
		require.Equal(t, map[int32]int64{0: 11}, next.offsets())
	})
}

func TestANewPartitionHurriesTheParkedFetch(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		_, _, parked := r.followBoth()
		require.EqualValues(t, 1, r.hurries.Load())
		require.Equal(t, map[int32]int64{1: 20}, parked.offsets())
	})
}

func TestAWithdrawnPartitionGetsNoRecordsAndLeavesTheSession(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		first, _, parked := r.followBoth()
		r.Send(msg.Unfollow{Follow: first})
		r.answer(parked, 0)
		require.Equal(t, []int32{0}, (<-r.fetches).ForgottenTopics[0].Partitions)
		require.Empty(t, r.deliveries)
	})
}

func TestFollowersHearOfALeaderThatCannotBeReachedOrFallsSilent(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.refuseDial.Store(true)
		r.follow(0, 10)
		m := <-r.deliveries
		require.ErrorIs(t, m.Err, errGone)

		m.Answer(r.wish(0, 10), nil)
		<-r.fetches
		m = <-r.deliveries
		require.ErrorIs(t, m.Err, os.ErrDeadlineExceeded)

		m.Answer(r.wish(0, 10), nil)
		require.Zero(t, (<-r.fetches).SessionEpoch, "a new connection begins with a full fetch")
	})
}

func TestAPanicWhileDiallingRestartsTheFetcher(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.panicDial.Store(true)
		r.requireRestart(r.follow(0, 10))
	})
}

func TestAPanicWhileHurryingRestartsTheFetcher(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		first := r.follow(0, 10)
		<-r.fetches
		r.panicWrite.Store(true)
		r.requireRestart(first, r.follow(1, 20))
	})
}

func TestAPanicWhileDeliveringRestartsTheFetcher(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		first, second, parked := r.followBoth()
		r.panicDeliver.Store(true)
		r.answer(parked, 0, 1)
		r.requireRestart(first, second)
	})
}

// A follower waits on the Follow that it gave in reply, and ignores an answer to the one before.
func TestRepliesToARoundThatEndsInAPanicAreAnswered(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		_, _, parked := r.followBoth()
		r.answer(parked, 0, 1)
		first, second := <-r.deliveries, <-r.deliveries
		early, late := r.wish(0, 11), r.wish(1, 21)
		first.Answer(early, nil)
		r.Send(msg.Unfollow{}) // A neighbour's bug: it names no Follow.
		time.Sleep(time.Second)
		second.Answer(late, nil)
		r.requireRestart(early, late)
	})
}
