package api

import (
	"cmp"
	"context"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/lag"
)

// lagShelfLife is longer than others, as measuring reads a record wherever a group is behind.
const lagShelfLife = 5 * time.Second

type groupsAnswer struct {
	Time   time.Time  `json:"time"`
	Groups []groupRow `json:"groups"`
	// Problem says why rows may be missing, or rough.
	Problem string `json:"problem,omitempty"`
}

type groupRow struct {
	lag.Row
	// Retained counts the offsets that the topic or partition holds.
	Retained int64 `json:"retained"`
}

type measured struct {
	at   time.Time
	rows []lag.Row
	err  error
}

// groups gives a row for each group and topic, or for each partition of the group in the query.
func (c call) groups() (any, error) {
	query := c.URL.Query()
	only, one := query.Get("group"), query.Has("group")
	if one {
		if err := c.caller.OnGroup(acl.Describe, only); err != nil {
			return nil, err
		}
	}
	m := c.server.groups.get(lagShelfLife, c.measure)
	type key struct {
		group, topic string
		partition    int32
	}
	rows, retained := []lag.Row{}, map[key]int64{}
	for _, row := range m.rows {
		if (!one || row.Group == only) && c.caller.OnGroup(acl.Describe, row.Group) == nil && c.maySee(row.Topic) {
			rows = append(rows, row)
			offsets := int64(row.End - row.Start)
			if topic := c.view.Topic(row.Topic); topic != nil {
				offsets -= c.view.NotesOf(topic.PartitionID(row.Partition)).GapOffsets(row.Start, row.End)
			}
			retained[key{row.Group, row.Topic, row.Partition}] = offsets
			retained[key{row.Group, row.Topic, lag.AllPartitions}] += offsets
		}
	}
	if !one {
		rows = lag.ByTopic(rows)
	}
	answer := groupsAnswer{Time: m.at.UTC(), Groups: make([]groupRow, len(rows))}
	for i, row := range rows {
		answer.Groups[i] = groupRow{Row: row, Retained: retained[key{row.Group, row.Topic, row.Partition}]}
	}
	if m.err != nil && c.caller.OnCluster(acl.Describe) == nil {
		answer.Problem = m.err.Error()
	} else if m.err != nil { // The cause may name what the caller must not see.
		answer.Problem = "some groups could not be measured"
	}
	return answer, nil
}

// measure runs a round, as the brokers' trackers do for their metrics, over the groups of all brokers.
func (c call) measure() measured {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout) // Others wait for it too.
	defer cancel()
	began := time.Now()
	standings, err := c.standings(ctx)
	rows, incomplete := c.system.Lag.Measure(ctx, standings)
	return measured{at: began, rows: rows, err: cmp.Or(err, incomplete)}
}
