package api

import (
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tablestate"
)

type tableRow struct {
	Name           string  `json:"name"`
	Topic          string  `json:"topic"`
	PendingOffsets int64   `json:"pending_offsets"`
	LostOffsets    int64   `json:"lost_offsets"`
	BehindSeconds  float64 `json:"behind_seconds"`
	Problem        string  `json:"problem,omitempty"`
	DeadLetters    *int64  `json:"dead_letters"`
	Reason         string  `json:"dead_letter_reason,omitempty"`
	RestValues     *int64  `json:"rest_values"`
	Catalog        string  `json:"catalog"`
	DuckDB         string  `json:"duckdb"`

	Widening        *tablestate.Widening `json:"widening,omitempty"`
	NumberedColumns []string             `json:"numbered_columns,omitempty"`
}

// tables lists those of which the caller could learn the same from the catalog, or from DescribeConfigs.
func (c call) tables() (any, error) {
	rows, now := []tableRow{}, time.Now()
	for _, topic := range c.view.SortedTopics() {
		mayRead := topic.Table != "" && c.caller.OnTopic(acl.Read, topic.Name) == nil
		state := c.system.Tables.State(c.view, c.view.TopicByID(topic.ID), mayRead)
		if state == nil || (!mayRead && c.caller.OnTopic(acl.DescribeConfigs, topic.Name) != nil) {
			continue
		}
		rows = append(rows, tableRow{
			Name: state.Name, Topic: topic.Name, PendingOffsets: state.Pending, LostOffsets: state.Lost, Problem: state.Problem,
			DeadLetters: state.DeadLetters, Reason: state.DeadLetterReason, RestValues: state.RestValues,
			Widening: state.Widening, NumberedColumns: state.NumberedColumns,
			BehindSeconds: float64(c.behindMs(topic, now.UnixMilli())) / 1000, Catalog: state.Catalog, DuckDB: strings.Join(state.DuckDB(), "\n"),
		})
	}
	return map[string]any{"tables": rows}, nil
}

// behindMs is how long the oldest record that a table lacks has waited. Its timestamp may be older
// than that, and an idle table seldom reports that it is current, so the later of the two counts.
func (c call) behindMs(topic *metadata.Topic, nowMs int64) int64 {
	progress, oldestMs := c.view.Progress.Get(topic.ID), nowMs
	for p := range topic.Partitions {
		id := topic.PartitionID(int32(p))
		index, _ := c.system.State.StoredIndex(id)
		cursor := index.TableCursor(c.view.Progress, id).Next
		if pending, ok := index.Extents.From(cursor).First(); ok && cursor < index.End {
			oldestMs = min(oldestMs, pending.FirstTimestamp)
		}
	}
	return max(nowMs-max(oldestMs, progress.CurrentMs), 0)
}
