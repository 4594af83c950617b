package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/protocol/kafka/fetch"
)

func init() { register(fetchRecords, versions{4, 18}, perResource).fromBroker = noteFollower }

func fetchRecords(c *call, request *kmsg.FetchRequest) *fetch.Reply {
	if request.SessionEpoch > 0 { // The session remembers the authorizer's answers until the metadata changes.
		c.consulted.Store(true)
	}
	return c.peer.server.fetches.Answer(c.wire, c, &c.peer.fetched, request)
}

// noteFollower reports whether a fetch is a follower's, and remembers that for the requests after it.
func noteFollower(from *peer, request kmsg.Request) bool {
	from.follower = fetch.ReaderOf(request.(*kmsg.FetchRequest)).Replica >= 0
	return from.follower
}
