package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxPrintedPartitions keeps the loss of a broker from scrolling the rest off the screen.
const maxPrintedPartitions = 20

type status struct {
	ClusterID       string            `json:"cluster_id"`
	Brokers         []brokerStatus    `json:"brokers"`
	Quorum          quorumStatus      `json:"quorum"`
	Topics          int               `json:"topics"`
	Partitions      int               `json:"partitions"`
	UnderReplicated []partitionStatus `json:"under_replicated"`
	Offline         []partitionStatus `json:"offline"`
	Damage          []damageStatus    `json:"damage"`
	// RecoveryHeld says that the cluster was recovered, and deletes nothing until that is confirmed.
	RecoveryHeld bool `json:"recovery_held,omitempty"`
}

type brokerStatus struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	Fenced  bool   `json:"fenced"`
	// Reachable is what this command found. Without a quorum, nothing fences a dead broker.
	Reachable bool `json:"reachable"`
}

type quorumStatus struct {
	Leader    *int64         `json:"leader"`
	Epoch     int32          `json:"epoch"`
	Voters    []memberStatus `json:"voters"`
	Observers []memberStatus `json:"observers"`
	// Unknown says that the quorum could not be shown, so it may well have a leader.
	Unknown bool `json:"unknown,omitempty"`
	// Error says why there is no leader, or why that is unknown.
	Error string `json:"error,omitempty"`
}

type memberStatus struct {
	ID int32 `json:"id"`
	// Lag counts the committed records that the member lacks. It is nil if the leader has not heard from it.
	Lag *int64 `json:"lag"`
}

type partitionStatus struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Leader    *int64  `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the brokers, the metadata quorum and the partitions in trouble",
		Long: `Show the brokers, the metadata quorum, the partitions that are under-replicated or offline, and
the damage that brokers have found and repaired. Without a quorum it shows what the broker that
answers last knew.`,
		Example: "  tarn status --bootstrap-server kafka1:9092,kafka2:9092",
		Args:    cobra.NoArgs,
	}
	t, show := newTarget(cmd), newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			var st status
			if err := errors.Join(st.findPartitions(ctx, s), st.findBrokers(ctx, s)); err != nil {
				return err
			}
			if err := st.Quorum.find(ctx, s); err != nil {
				st.Quorum.Error, st.Quorum.Unknown = err.Error(), !errors.As(err, new(noLeader))
			}
			var err error
			if st.RecoveryHeld, err = s.recoveryHeld(ctx); err != nil {
				s.remark("%v", err)
			}
			if err := st.findDamage(ctx, s); err != nil {
				s.remark("%v", err)
			}
			return show(&st)
		})
	}
	return cmd
}

func (st *status) findBrokers(ctx context.Context, s *session) error {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	response, err := request.RequestWith(ctx, s.seed)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("describe the cluster: %w", err)
	}
	st.ClusterID, st.Brokers = response.ClusterID, make([]brokerStatus, len(response.Brokers))
	var probes sync.WaitGroup
	for i, b := range response.Brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		st.Brokers[i] = brokerStatus{ID: b.NodeID, Address: address, Rack: *cmp.Or(b.Rack, new("")), Fenced: b.IsFenced}
		probes.Go(func() { st.Brokers[i].Reachable = s.answers(ctx, address) })
	}
	probes.Wait()
	slices.SortFunc(st.Brokers, func(a, b brokerStatus) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func (st *status) findPartitions(ctx context.Context, s *session) error {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, s.seed)
	if err != nil {
		return fmt.Errorf("list the partitions: %w", err)
	}
	st.Topics, st.UnderReplicated, st.Offline = len(response.Topics), []partitionStatus{}, []partitionStatus{}
	for _, topic := range response.Topics {
		st.Partitions += len(topic.Partitions)
		for _, p := range topic.Partitions {
			found := partitionStatus{*topic.Topic, p.Partition, known(p.Leader), append([]int32{}, p.Replicas...), append([]int32{}, p.ISR...)}
			if p.Leader < 0 {
				st.Offline = append(st.Offline, found)
			} else if len(p.ISR) < len(p.Replicas) {
				st.UnderReplicated = append(st.UnderReplicated, found)
			}
		}
	}
	return nil
}

func (q *quorumStatus) find(ctx context.Context, s *session) error {
	q.Voters, q.Observers = []memberStatus{}, []memberStatus{}
	request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	response, err := request.RequestWith(ctx, s.seed)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return quorumRefusal(err, response.ErrorMessage)
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return errors.New("the broker did not describe it")
	}
	log := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(log.ErrorCode); err != nil {
		return quorumRefusal(err, log.ErrorMessage)
	}
	member := func(state kmsg.DescribeQuorumResponseTopicPartitionReplicaState) memberStatus {
		if state.LogEndOffset < 0 {
			return memberStatus{ID: state.ReplicaID}
		}
		return memberStatus{ID: state.ReplicaID, Lag: new(max(log.HighWatermark-state.LogEndOffset, 0))}
	}
	q.Leader, q.Epoch = known(log.LeaderID), log.LeaderEpoch
	for _, voter := range log.CurrentVoters {
		q.Voters = append(q.Voters, member(voter))
	}
	for _, observer := range log.Observers {
		q.Observers = append(q.Observers, member(observer))
	}
	return nil
}

// noLeader is a broker's word that it found no leader, as opposed to a failure to ask.
type noLeader struct{ error }

func quorumRefusal(code error, message *string) error {
	err := refused(code, *cmp.Or(message, new("")))
	switch {
	case errors.Is(code, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("it takes Describe on the cluster (%s)", kerr.ClusterAuthorizationFailed.Message)
	case slices.Contains([]error{kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.NotController, kerr.RequestTimedOut}, code):
		return noLeader{err}
	}
	return err
}

func (st *status) print(w io.Writer) {
	row(w, "Cluster", st.ClusterID)
	switch q := st.Quorum; {
	case q.Leader != nil:
		row(w, "Quorum", fmt.Sprintf("led by node %d, epoch %d", *q.Leader, q.Epoch))
	case q.Unknown:
		row(w, "Quorum", "could not be shown: "+q.Error)
	default:
		row(w, "Quorum", "NO LEADER: "+q.Error+"\n\tWhat follows may be out of date.")
	}
	if st.RecoveryHeld {
		row(w, "Recovery", "NOT CONFIRMED: nothing is deleted until `tarn recover --confirm`")
	}
	row(w, "Partitions", fmt.Sprintf("%d in %s: %d under-replicated, %d offline",
		st.Partitions, plural(st.Topics, "topic"), len(st.UnderReplicated), len(st.Offline)))
	st.printDamageSummary(w)
	row(w)
	row(w, "BROKER", "ADDRESS", "RACK", "STATE")
	for _, b := range st.Brokers {
		row(w, b.ID, b.Address, b.Rack, b.state())
	}
	st.Quorum.print(w)
	printPartitions(w, "OFFLINE", st.Offline)
	printPartitions(w, "UNDER-REPLICATED", st.UnderReplicated)
	st.printDamage(w)
}

func (b brokerStatus) state() string {
	switch {
	case b.Fenced:
		return "fenced"
	case !b.Reachable:
		return "unreachable"
	}
	return "live"
}

func (q quorumStatus) print(w io.Writer) {
	if q.Leader == nil {
		return
	}
	row(w)
	row(w, "NODE", "ROLE", "LAG")
	for _, voter := range q.Voters {
		role := "voter"
		if int64(voter.ID) == *q.Leader {
			role = "leader"
		}
		row(w, voter.ID, role, voter.Lag)
	}
	for _, observer := range q.Observers {
		row(w, observer.ID, "observer", observer.Lag)
	}
}

func printPartitions(w io.Writer, title string, partitions []partitionStatus) {
	if len(partitions) == 0 {
		return
	}
	row(w)
	row(w, title, "LEADER", "REPLICAS", "ISR")
	for _, p := range partitions[:min(len(partitions), maxPrintedPartitions)] {
		row(w, fmt.Sprintf("%s-%d", p.Topic, p.Partition), p.Leader, p.Replicas, p.ISR)
	}
	if more := len(partitions) - maxPrintedPartitions; more > 0 {
		row(w, fmt.Sprintf("and %d more; --json lists all", more))
	}
}
