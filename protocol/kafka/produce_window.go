package kafka

import (
	"sync/atomic"
	"time"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/window"
	"github.com/tarnlog/tarn/storage/batch"
)

// peerWindow is what a connection keeps in order to notice that its producer is limited by its own window.
type peerWindow struct {
	watch    window.Watch
	library  atomic.Uint32   // A window.Library.
	producer window.Producer // The reader's.
}

// watchedRequest is the part of a Produce request that waits for a flush.
type watchedRequest struct {
	window.Request
	topic string // Empty if there is no such part.
}

// add counts a batch as the client sent it. Admitting it may change its timestamps.
func (r *watchedRequest) add(topic *supervisor.Topic, index int32, sent batch.Batch) {
	if topic == nil || !topic.Has(index) || topic.Partitions[index].Mode() != metadata.Diskless || len(sent) < batch.HeaderBytes {
		return
	}
	r.topic = topic.Name
	r.Add(int(sent.Count()), len(sent), sent.BaseTimestamp(), sent.MaxTimestamp())
}

// isWatched leaves out a producer with acks=0, which waits for no reply.
func (p *producing) isWatched() bool { return p.watched.topic != "" && p.request.Acks != 0 }

// watchSent runs on the connection's reader, once the request has been started.
func (p *producing) watchSent(view *supervisor.View) {
	if !p.isWatched() {
		return
	}
	w, flushBytes := &p.peer.window, int(settings.UrsaStorageWriteBufferFlushSize.Of(view.Settings))
	wait, limited := w.watch.Sent(p.wire.Received, p.watched.Request, flushBytes)
	if !limited {
		return
	}
	w.producer.Library, w.producer.Topic = window.Library(w.library.Load()), p.watched.topic
	w.producer.ClientID, w.producer.Address = p.clientID, p.wire.Conn.RemoteAddr().String()
	p.peer.server.windows.Report(p.wire.Received, &w.producer, wait)
}

// watchAnswered runs just before the reply is sent.
func (p *producing) watchAnswered(stored bool) {
	if p.isWatched() {
		p.peer.window.watch.Answered(time.Now(), stored && !p.wire.Throttled())
	}
}
