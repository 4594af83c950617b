package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() { register(shareAcknowledge, versions{1, 2}, whole(mayAcknowledge, refuseAtTop)) }

func shareAcknowledge(c *call, request *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	return c.peer.server.shareFetches.Acknowledge(c.wire, c, request)
}

func mayAcknowledge(c *call, r *kmsg.ShareAcknowledgeRequest) error {
	return mayConsumeShared(c, r.GroupID, r.MemberID)
}
