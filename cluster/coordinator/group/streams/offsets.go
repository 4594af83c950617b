package streams

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Subscription covers the topology's source and repartition topics, for as long as the group has members.
func (s *membership) Subscription() func(topic string) bool {
	return func(topic string) bool {
		_, read := s.topology.Reader(topic)
		return read && len(s.members) > 0
	}
}

// AdmitCommit takes a commit that names an older epoch, as no zombie's, if the task of each of its
// partitions has been active on the member ever since.
func (s *membership) AdmitCommit(r group.CommitRequest) error {
	m, err := s.identify(r.MemberID)
	switch {
	case err != nil:
		return err
	case r.PredatesEpochs:
		return refusal.New(kerr.UnsupportedVersion, "a member of a streams group must commit with version 9 or later")
	case r.Generation >= m.Epoch:
		return m.requireEpoch(r.Generation)
	}
	for _, offset := range r.Offsets {
		subtopology, read := s.topology.Reader(offset.Topic)
		task := tasks.Task{Subtopology: subtopology, Partition: offset.Partition}
		if !read || !m.HeldSince(role{Task: task, as: active}, r.Generation) {
			return m.requireEpoch(r.Generation)
		}
	}
	return nil
}

func (s *membership) AdmitReader(r group.Reader) error {
	m, err := s.identify(r.MemberID)
	if err != nil {
		return err
	}
	return m.requireEpoch(r.Epoch)
}

func (m *member) requireEpoch(epoch int32) error {
	if epoch != m.Epoch {
		return refusal.New(kerr.StaleMemberEpoch, "the member is at epoch %d, not %d", m.Epoch, epoch)
	}
	return nil
}
