package kafka

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(addRaftVoter, versions{0, 1}, onCluster(acl.Alter, refuseAtTop)) }

// addRaftVoter ignores the directory id: a voter is known by its node id, and one that has lost its
// disk holds back its vote by itself.
func addRaftVoter(c *call, request *kmsg.AddRaftVoterRequest) *kmsg.AddRaftVoterResponse {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	address, err := voterAddress(c, request.Listeners)
	if wrongCluster := checkClusterID(c, request.ClusterID); wrongCluster != nil {
		err = wrongCluster
	}
	if err == nil {
		err = c.system.Quorum.AddVoter(ctx, quorum.NodeID(request.VoterID), address)
	}
	return &kmsg.AddRaftVoterResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
}

// voterAddress picks the listener that has the controllers' name, else the first.
func voterAddress(c *call, listeners []kmsg.AddRaftVoterRequestListener) (string, error) {
	if len(listeners) == 0 {
		return "", refusal.New(kerr.InvalidRequest, "a voter needs a listener")
	}
	named := slices.IndexFunc(listeners, func(l kmsg.AddRaftVoterRequestListener) bool {
		return strings.EqualFold(l.Name, controllerListener(c))
	})
	listener := listeners[max(named, 0)]
	return net.JoinHostPort(listener.Host, strconv.Itoa(int(listener.Port))), nil
}

func checkClusterID(c *call, id *string) error {
	if id != nil && *id != c.system.ClusterID() {
		return refusal.New(kerr.InconsistentClusterID, "this is cluster %s, not %.40q", c.system.ClusterID(), *id)
	}
	return nil
}
