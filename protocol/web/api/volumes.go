package api

import (
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// volumeRow is a log directory, and the file system under it.
type volumeRow struct {
	Broker         metadata.NodeID `json:"broker"`
	Path           string          `json:"path"`
	TotalBytes     *int64          `json:"total_bytes"`
	AvailableBytes *int64          `json:"available_bytes"`
	LogBytes       *int64          `json:"log_bytes"`
	Limit          *limitRow       `json:"limit"`
	Problem        string          `json:"problem,omitempty"`
}

// limitRow is what the broker last reported to the quorum.
type limitRow struct {
	Setting        string  `json:"setting"`
	RoomBytes      int64   `json:"room_bytes"`
	RampBytes      int64   `json:"ramp_bytes"`
	ThrottleFactor float64 `json:"throttle_factor"`
}

func (c call) volumes() (any, error) {
	if err := c.caller.OnCluster(acl.Describe); err != nil {
		return nil, err
	}
	stock, rows := c.stock(), []volumeRow{}
	for _, broker := range c.view.Brokers() {
		b, limits := stock.brokers[broker.ID], map[string]*limitRow{}
		for _, v := range c.view.Volumes[broker.ID] {
			limits[filepath.Clean(v.Path)] = &limitRow{Setting: v.Limit, RoomBytes: v.RoomBytes, RampBytes: v.RampBytes, ThrottleFactor: v.Factor}
		}
		if b == nil || b.dirs == nil {
			row := volumeRow{Broker: broker.ID, Problem: "the broker is fenced"}
			if b != nil && b.err != nil {
				row.Problem = b.err.Error()
			}
			rows = append(rows, row)
			continue
		}
		for _, dir := range b.dirs {
			rows = append(rows, volumeOf(broker.ID, dir, limits[dir.Dir]))
		}
	}
	return map[string]any{"volumes": rows}, nil
}

func volumeOf(broker metadata.NodeID, dir kmsg.DescribeLogDirsResponseDir, limit *limitRow) volumeRow {
	row := volumeRow{Broker: broker, Path: dir.Dir, Limit: limit}
	if err := kerr.ErrorForCode(dir.ErrorCode); err != nil {
		row.Problem = "the directory has failed"
		return row
	}
	row.TotalBytes, row.AvailableBytes, row.LogBytes = &dir.TotalBytes, &dir.UsableBytes, new(int64)
	for _, topic := range dir.Topics {
		for _, p := range topic.Partitions {
			*row.LogBytes += p.Size
		}
	}
	return row
}
