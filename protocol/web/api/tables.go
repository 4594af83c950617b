package api

import (
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/storage/batch"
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
		unsent, unsentSinceMs := c.unsent(topic, now.UnixMilli())
		behindMs := c.behindMs(topic, unsentSinceMs, now.UnixMilli())
		rows = append(rows, tableRow{
			Name: state.Name, Topic: topic.Name, PendingOffsets: state.Pending + unsent, LostOffsets: state.Lost, Problem: state.Problem,
			DeadLetters: state.DeadLetters, Reason: state.DeadLetterReason, RestValues: state.RestValues,
			Widening: state.Widening, NumberedColumns: state.NumberedColumns,
			BehindSeconds: float64(behindMs) / 1000, Catalog: state.Catalog, DuckDB: strings.Join(state.DuckDB(), "\n"),
		})
	}
	return map[string]any{"tables": rows}, nil
}

// unsent counts the offsets of a topic's classic partitions that its table cannot have, as they have yet to be
// uploaded. It also returns the timestamp of the oldest, or else the present time.
func (c call) unsent(topic *metadata.Topic, nowMs int64) (offsets, oldestMs int64) {
	lookups := map[metadata.PartitionID][]batch.Offset{}
	for id := range topic.Classic() {
		held, known := c.stock().of(c.view.TopicByID(topic.ID), id.Index)
		index, _ := c.system.State.Index(id) // The stock's may be a second old.
		from := max(int64(index.End), held.start)
		if known && from < held.end {
			offsets += held.end - from
			lookups[id] = []batch.Offset{batch.Offset(from)}
		}
	}
	oldestMs = nowMs
	for _, outline := range c.system.Lag.Outlines(c.Context(), lookups) {
		for _, mark := range outline.Marks {
			if mark.Ms >= 0 {
				oldestMs = min(oldestMs, mark.Ms)
			}
		}
	}
	return offsets, oldestMs
}

// behindMs is how long the oldest record that a table lacks has waited. Its timestamp may be older
// than that, and an idle table seldom reports that it is current, so the later of the two counts.
func (c call) behindMs(topic *metadata.Topic, unsentSinceMs, nowMs int64) int64 {
	progress, oldestMs := c.view.Progress.Get(topic.ID), unsentSinceMs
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
