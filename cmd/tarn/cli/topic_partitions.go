package cli

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/tierstate"
)

// partitionDescription has nil for a figure that is unknown, or that its mode does not have.
type partitionDescription struct {
	Partition   int32   `json:"partition"`
	Leader      *int64  `json:"leader"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	StartOffset *int64  `json:"start_offset"`
	EndOffset   *int64  `json:"end_offset"`

	// Mode is the present one, and ChangingTo the topic's if the partition has yet to take it.
	Mode       tierstate.Mode `json:"mode"`
	ChangingTo tierstate.Mode `json:"changing_to,omitempty"`
	Sealed     bool           `json:"sealed,omitempty"`
	// LocalStartOffset is the first offset on the leader's disk, and UploadedTo the first that the bucket lacks.
	LocalStartOffset *int64 `json:"local_start_offset"`
	UploadedTo       *int64 `json:"uploaded_to"`
	OffsetsToUpload  *int64 `json:"offsets_to_upload"`
	// Bytes is the size of one copy of the records, wherever they are.
	Bytes *int64 `json:"bytes"`
}

// describePartitions takes the topic's mode for that of the partitions which the report lacks.
func (s *session) describePartitions(
	ctx context.Context, topic kmsg.MetadataResponseTopic, mode tierstate.Mode, report tierstate.Report,
) (described []partitionDescription) {
	name, admin := *topic.Topic, s.admin()
	var starts, localStarts, sizes map[int32]*int64
	var asking sync.WaitGroup
	asking.Go(func() { starts = offsetsAtHand(ctx, admin.ListStartOffsets, name) })
	asking.Go(func() { sizes = logSizesAtHand(ctx, admin, topic) })
	if mode == tierstate.Tiered || slices.ContainsFunc(report, func(p tierstate.Partition) bool { return p.Mode == tierstate.Tiered }) {
		asking.Go(func() { localStarts = offsetsAtHand(ctx, admin.ListLocalLogStartOffsets, name) })
	}
	asking.Wait()
	ends := offsetsAtHand(ctx, admin.ListEndOffsets, name) // Last, so that no start lies after it.

	for _, p := range topic.Partitions {
		d := partitionDescription{
			Partition: p.Partition, Leader: known(p.Leader), Replicas: append([]int32{}, p.Replicas...), ISR: append([]int32{}, p.ISR...),
			StartOffset: starts[p.Partition], EndOffset: ends[p.Partition], Mode: mode,
		}
		reported := int(p.Partition) < len(report)
		if reported {
			d.Mode = report[p.Partition].Mode
		}
		switch d.Mode {
		case tierstate.Classic:
			d.LocalStartOffset, d.Bytes = d.StartOffset, sizes[p.Partition]
		case tierstate.Tiered:
			d.LocalStartOffset = localStarts[p.Partition]
		}
		if reported {
			d.addStorage(report[p.Partition], sizes[p.Partition])
		}
		described = append(described, d)
	}
	return described
}

// addStorage adds what the broker reports of the bucket.
func (d *partitionDescription) addStorage(p tierstate.Partition, logBytes *int64) {
	d.ChangingTo, d.Sealed = p.ChangingTo, p.Sealed
	if p.Copied {
		d.UploadedTo = &p.UploadedTo
	}
	if p.Copied && d.StartOffset != nil && d.EndOffset != nil {
		d.OffsetsToUpload = new(p.ToUpload(*d.StartOffset, *d.EndOffset))
	}
	if p.Mode == tierstate.Diskless {
		d.Bytes = &p.BucketBytes
	}
	if p.Mode == tierstate.Tiered && d.LocalStartOffset != nil && d.EndOffset != nil && logBytes != nil {
		d.Bytes = new(p.Bytes(tierstate.Log{Start: *d.LocalStartOffset, End: *d.EndOffset, Bytes: *logBytes}))
	}
}

// logSizesAtHand asks the leaders for the sizes of their logs. That takes DESCRIBE on the cluster, so it leaves out
// those that refuse, as well as those that do not answer soon.
func logSizesAtHand(ctx context.Context, admin *kadm.Client, topic kmsg.MetadataResponseTopic) map[int32]*int64 {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout/2)
	defer cancel()
	led := map[int32][]int32{}
	for _, p := range topic.Partitions {
		if p.Leader >= 0 {
			led[p.Leader] = append(led[p.Leader], p.Partition)
		}
	}
	sizes := map[int32]*int64{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, partitions := range led {
		asking.Go(func() {
			var asked kadm.TopicsSet
			asked.Add(*topic.Topic, partitions...)
			dirs, _ := admin.DescribeBrokerLogDirs(ctx, leader, asked)
			mu.Lock()
			defer mu.Unlock()
			dirs.EachPartition(func(replica kadm.DescribedLogDirPartition) {
				if !replica.IsFuture {
					sizes[replica.Partition] = &replica.Size
				}
			})
		})
	}
	asking.Wait()
	return sizes
}

// printPartitionTable adds the columns about the bucket only if some partition has records in two places, or is changing.
func printPartitionTable(w io.Writer, partitions []partitionDescription) {
	inTwoPlaces := slices.ContainsFunc(partitions, func(p partitionDescription) bool {
		return p.Mode == tierstate.Tiered || p.UploadedTo != nil || p.ChangingTo != ""
	})
	header := []any{"PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END"}
	if inTwoPlaces {
		header = append(header, "MODE", "LOCAL-START", "UPLOADED-TO", "BYTES", "PROGRESS")
	}
	row(w, header...)
	for _, p := range partitions {
		cells := []any{p.Partition, p.Leader, p.Replicas, p.ISR, p.StartOffset, p.EndOffset}
		if inTwoPlaces {
			cells = append(cells, p.Mode, p.LocalStartOffset, p.UploadedTo, p.Bytes, p.progress())
		}
		row(w, cells...)
	}
}

// progress says what is left of a change of mode, or of the uploads.
func (d partitionDescription) progress() string {
	switch {
	case d.ChangingTo != "" && d.ChangingTo != tierstate.Diskless:
		return "waiting for replicas"
	case d.OffsetsToUpload != nil && *d.OffsetsToUpload > 0:
		return plural(int(*d.OffsetsToUpload), "offset") + " to upload"
	case d.ChangingTo != "" && d.OffsetsToUpload == nil && !d.Sealed:
		return "waiting for its leader"
	case d.ChangingTo != "":
		return "handing over"
	}
	return ""
}
