package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// FindTopic returns the topic of that name, or a refusal that names it.
func (im *Image) FindTopic(name string) (*Topic, error) {
	if topic := im.Topic(name); topic != nil {
		return topic, nil
	}
	return nil, refusal.New(kerr.UnknownTopicOrPartition, "topic %.300q does not exist", name)
}

// FindConfigured is FindTopic for requests about configs, which refuse an impossible name as such.
func (im *Image) FindConfigured(name string) (*Topic, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, err
	}
	return im.FindTopic(name)
}

// FindPartition returns the id of a partition of either mode, or a refusal that names it.
func (im *Image) FindPartition(name string, index int32) (PartitionID, error) {
	topic, err := im.FindTopic(name)
	if err != nil {
		return PartitionID{}, err
	}
	if !topic.Has(index) {
		return PartitionID{}, refusal.New(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", name, index)
	}
	return topic.PartitionID(index), nil
}
