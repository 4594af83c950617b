// Package fetcher has the actor that copies classic partitions from one leader to this broker.
//
// It keeps one connection and one fetch session for all of them, with one fetch out at a time. The
// next fetch leaves once the followers have taken the last one's records, and thereby confirms them.
package fetcher

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/client"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
)

// ErrStopped is what a stopped fetcher's followers hear.
var ErrStopped = errors.New("the replica fetcher stopped")

// Config is what a fetcher works with.
type Config struct {
	Node     metadata.NodeID
	Settings *settings.Values
	// Address returns where the leader is to be found now.
	Address func() (string, error)
	// Dial connects to a broker as this node.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

type fetcher struct {
	Config
	self *shell.Self

	wanted  map[metadata.PartitionID]*msg.Follow
	session session
	dialer  dialer // Only the round that is out uses it.
	link    *link  // Nil until dialled, and while a round has it.
	busy    bool   // A round is out, or its records are with the followers.
	hurry   context.CancelFunc
	// replies has what the followers ask next, while the records are with them. They store into it.
	replies []atomic.Pointer[msg.Follow]
}

// New returns an incarnation of a fetcher.
func New(config Config) shell.Behavior {
	return &fetcher{Config: config, wanted: map[metadata.PartitionID]*msg.Follow{}, hurry: func() {}}
}

func (f *fetcher) Start(self *shell.Self) {
	f.self = self
	f.session.reset(f.wanted)
}

func (f *fetcher) Stop() {
	for _, follow := range f.wanted {
		dismiss(follow)
	}
	for i := range f.replies {
		dismiss(f.replies[i].Load())
	}
	f.link.close()
}

// dismiss tells a follower that its Follow, unless nil, is lost with the fetcher. It then sends another.
func dismiss(follow *msg.Follow) {
	if follow != nil {
		deliver := &msg.Deliver{For: follow, Err: ErrStopped}
		deliver.To = func(*msg.Follow, error) {}
		follow.Follower.Send(deliver)
	}
}

func (f *fetcher) Receive(message any) {
	switch m := message.(type) {
	case *msg.Follow:
		f.want(m.Partition, m)
		f.hurry() // The fetch that is out does not know of this partition.
		f.fetch()
	case msg.Unfollow:
		if f.wanted[m.Follow.Partition] == m.Follow {
			f.want(m.Follow.Partition, nil)
		}
	}
}

func (f *fetcher) want(id metadata.PartitionID, follow *msg.Follow) {
	f.wanted[id] = follow
	if follow == nil {
		delete(f.wanted, id)
	}
	f.session.changed[id] = struct{}{}
}

func (f *fetcher) fetch() {
	if f.busy || len(f.wanted) == 0 {
		return
	}
	request, connection := f.session.next(f.Node, f.Settings, f.wanted), f.link
	var hurried context.Context
	hurried, f.hurry = context.WithCancel(context.Background())
	f.busy, f.link = true, nil
	f.self.Go(func(ctx context.Context) func() {
		var err error
		if connection == nil || client.Stale(connection.conn) {
			connection.close()
			connection, err = f.dialer.dial(ctx, f.Config)
			if err != nil {
				return func() { f.failed(err) }
			}
		}
		response, frame, err := f.roundTrip(hurried, connection, request)
		if err != nil {
			connection.close()
			return func() { f.failed(err) }
		}
		return func() {
			f.link = connection
			f.fetched(response, frame)
		}
	})
}

// roundTrip runs outside the actor. If hurried ends before the answer comes, it hurries the leader.
func (f *fetcher) roundTrip(
	hurried context.Context, connection *link, request *kmsg.FetchRequest,
) (*kmsg.FetchResponse, *buffer.Buffer, error) {
	if err := connection.send(request); err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(hurried, func() {
		f.self.Go(func(context.Context) func() {
			connection.hurry()
			return func() {}
		})
	})
	defer stop()
	return connection.receive()
}

// failed hands every follower the error. They pause, and then ask again.
func (f *fetcher) failed(cause error) {
	var deliveries []*msg.Deliver
	for id, follow := range f.wanted {
		if f.session.sent[id] == follow {
			deliveries = append(deliveries, &msg.Deliver{For: follow, Err: cause, Start: -1})
		}
	}
	f.session.reset(f.wanted)
	f.deliver(deliveries, nil)
}

func (f *fetcher) fetched(response *kmsg.FetchResponse, frame *buffer.Buffer) {
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		frame.Release()
		f.failed(err)
		return
	}
	var deliveries []*msg.Deliver
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			id := metadata.PartitionID{Topic: topic.TopicID, Index: p.Partition}
			if follow := f.wanted[id]; follow != nil && follow == f.session.sent[id] {
				deliveries = append(deliveries, delivery(follow, &p))
			}
		}
	}
	f.session.answered(response.SessionID, f.wanted)
	f.deliver(deliveries, frame)
}

func delivery(follow *msg.Follow, p *kmsg.FetchResponseTopicPartition) *msg.Deliver {
	deliver := &msg.Deliver{
		For: follow, Records: p.RecordBatches, Err: kerr.ErrorForCode(p.ErrorCode),
		Start: batch.Offset(p.LogStartOffset), HighWatermark: batch.Offset(p.HighWatermark),
	}
	if at := p.DivergingEpoch; at.EndOffset >= 0 {
		deliver.Diverged = &replica.EpochEnd{Epoch: batch.LeaderEpoch(at.Epoch), End: batch.Offset(at.EndOffset)}
	}
	return deliver
}

// deliver lends the followers their parts of a frame, and fetches again when all have answered.
func (f *fetcher) deliver(deliveries []*msg.Deliver, frame *buffer.Buffer) {
	replies := make([]atomic.Pointer[msg.Follow], len(deliveries))
	f.replies = replies
	finish := func() {
		frame.Release()
		for i, deliver := range deliveries {
			// A follower that changed its role meanwhile has already replaced or withdrawn its wish.
			if id := deliver.For.Partition; f.wanted[id] == deliver.For {
				f.want(id, replies[i].Load())
			}
		}
		f.busy, f.replies = false, nil
		f.fetch()
	}
	if len(deliveries) == 0 {
		finish()
		return
	}
	var waiting atomic.Int64
	waiting.Store(int64(len(deliveries)))
	for i, deliver := range deliveries {
		deliver.To = func(follow *msg.Follow, _ error) {
			replies[i].Store(follow)
			if f.self.Context().Err() != nil { // Stop may have looked too early to see it.
				dismiss(follow)
			} else if waiting.Add(-1) == 0 {
				f.self.Later(finish)
			}
		}
		deliver.For.Follower.Send(deliver)
	}
}
