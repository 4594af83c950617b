package consumer

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/storage/refusal"
)

// AdmitCommit takes a commit that names an older epoch, as no zombie's, if the member has held each of
// its partitions ever since (KIP-1251).
func (c *membership) AdmitCommit(r group.CommitRequest) error {
	member, err := c.identify(group.Identity{MemberID: r.MemberID})
	switch {
	case err != nil:
		return err
	case member.classic == nil && r.PredatesEpochs:
		return refusal.New(kerr.UnsupportedVersion, "a member of the consumer protocol must commit with version 9 or later")
	case member.classic != nil || r.Generation >= member.Epoch:
		return member.requireEpoch(r.Generation)
	}
	for _, offset := range r.Offsets {
		if !member.HeldSince(assignor.Partition{Topic: offset.TopicID, Index: offset.Partition}, r.Generation) {
			return member.requireEpoch(r.Generation)
		}
	}
	return nil
}

func (c *membership) AdmitReader(r group.Reader) error {
	member, err := c.identify(group.Identity{MemberID: r.MemberID})
	if err != nil {
		return err
	}
	return member.requireEpoch(r.Epoch)
}

func (m *member) requireEpoch(epoch int32) error {
	switch {
	case epoch == m.Epoch:
		return nil
	case m.classic != nil:
		return kerr.IllegalGeneration
	}
	return refusal.New(kerr.StaleMemberEpoch, "the member is at epoch %d, not %d", m.Epoch, epoch)
}
