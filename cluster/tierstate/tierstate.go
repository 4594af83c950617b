// Package tierstate says where each of a topic's partitions keeps its records: on the brokers' disks, in the
// bucket, or in both. Brokers report it as a read-only config, and the commands and the console show it.
package tierstate

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// Mode is what users are told of where a topic or a partition keeps its records.
type Mode string

const (
	// Classic has all its records on its replicas' disks. The bucket may have a copy.
	Classic Mode = "classic"
	// Tiered has replicas, but the bucket may be the only place that has its older records.
	Tiered Mode = "tiered"
	// Diskless has its records in the bucket alone.
	Diskless Mode = "diskless"
)

// ModeOf returns the mode that a topic's two switches ask for. A diskless topic may keep the setting that it
// had as a tiered one.
func ModeOf(diskless, tiered bool) Mode {
	switch {
	case diskless:
		return Diskless
	case tiered:
		return Tiered
	}
	return Classic
}

// Partition is what every node knows of where a partition's records are. Only its leader knows about the disks.
type Partition struct {
	// Mode is the present one, and ChangingTo the topic's if the partition has yet to take it.
	Mode       Mode `json:"mode"`
	ChangingTo Mode `json:"changing_to,omitempty"`
	// Sealed says that writes wait while the last records are uploaded, just before it becomes diskless.
	Sealed bool `json:"sealed,omitempty"`
	// Copied says that it has replicas, whose records are copied to the bucket. The bucket has those before UploadedTo.
	Copied     bool  `json:"copied,omitempty"`
	UploadedTo int64 `json:"uploaded_to,omitempty"`
	// BucketBytes is the size of the records in the bucket that consumers can still read.
	BucketBytes int64 `json:"bucket_bytes,omitempty"`
}

// Of describes one of a topic's partitions, given its body's index.
func Of(topic *metadata.Topic, partition int32, index sequencer.Index) Partition {
	p := topic.Partitions[partition]
	described := Partition{
		Mode:        ModeOf(p.Mode() == metadata.Diskless, p.Copy == metadata.Offloaded),
		Sealed:      p.Sealed,
		BucketBytes: index.Bytes,
	}
	if p.Mode() != topic.Mode() {
		described.ChangingTo = ModeOf(topic.Diskless, topic.Tiered)
	}
	if p.Copy != metadata.NotCopied {
		described.Copied, described.UploadedTo = true, int64(index.End)
	}
	if head, ok := index.Extents.First(); ok { // The start may lie inside it.
		described.BucketBytes -= int64(head.Length) - head.BytesFrom(index.Start)
	}
	return described
}

// ToUpload counts the offsets that the bucket has yet to get, given where the partition starts and ends.
func (p Partition) ToUpload(start, end int64) int64 {
	if !p.Copied {
		return 0
	}
	return max(end-max(p.UploadedTo, start), 0)
}

// Log is the offsets that a leader has on its disk, and their size.
type Log struct{ Start, End, Bytes int64 }

// Bytes is the size of one copy of the partition's records, wherever they are. Records that both the bucket and
// the disk have count once. No request tells where an offset lies in a log, so what has yet to be uploaded is
// taken to weigh the same for each offset as the rest of the log.
func (p Partition) Bytes(log Log) int64 {
	switch {
	case p.Mode == Classic:
		return log.Bytes
	case p.Mode == Diskless || log.End <= log.Start:
		return p.BucketBytes
	}
	share := float64(p.ToUpload(log.Start, log.End)) / float64(log.End-log.Start)
	return p.BucketBytes + int64(share*float64(log.Bytes))
}

// Report has an entry for each of a topic's partitions, in order.
type Report []Partition

// Changing counts the partitions that have yet to take their topic's mode.
func (r Report) Changing() (count int) {
	for _, p := range r {
		if p.ChangingTo != "" {
			count++
		}
	}
	return count
}

// Describe returns the report as the config settings.PartitionStorageKey.
func (r Report) Describe() settings.Description {
	value, _ := json.Marshal(r) // Numbers and strings cannot fail.
	return settings.Description{
		Name: settings.PartitionStorageKey, Value: new(string(value)),
		Source: kmsg.ConfigSourceDefaultConfig, Type: kmsg.ConfigTypeString, ReadOnly: true,
		Doc: "Where each partition keeps its records, and how far they have been uploaded, as JSON.",
	}
}

// Parse inverts Describe. The report is empty for a broker that gave no value, as Apache Kafka does not.
func Parse(value string) (report Report, err error) {
	if value == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(value), &report); err != nil {
		return nil, fmt.Errorf("read the broker's %s: %w", settings.PartitionStorageKey, err)
	}
	return report, nil
}
