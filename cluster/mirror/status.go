package mirror

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Status is how a mirror stands, by what the brokers last reported. It has none of the credentials.
type Status struct {
	Name string `json:"name"`
	// State is mirroring, paused, promoting, promoted or stopped.
	State          string   `json:"state"`
	Source         []string `json:"source"`
	Pattern        string   `json:"pattern"`
	Exclude        string   `json:"exclude,omitempty"`
	BytesPerSecond int64    `json:"bytes_per_second"`
	// Surveyed says that the source's topics have been looked at since the mirror was started.
	Surveyed bool `json:"surveyed"`

	Lag
	// Problems has those that belong to no one topic.
	Problems []string `json:"problems,omitempty"`
	// Refusal says why the last promotion was called off.
	Refusal string `json:"refusal,omitempty"`
	// Aborted counts the transactions that the promotion ended, once in each of their partitions.
	Aborted int           `json:"aborted_transactions,omitempty"`
	Topics  []TopicStatus `json:"topics"`
}

// Lag is how far a mirror, or one of its topics, is from its promotion.
type Lag struct {
	// Records counts the offsets that have yet to be copied. Like Seconds, it is nil while that is not known.
	Records *int64 `json:"lag_records"`
	// Seconds is the age of the moment as of which the copy is complete.
	Seconds *float64 `json:"lag_seconds"`
	// Written says that the source has lately been written to.
	Written bool `json:"source_written"`
	// Ready says that a promotion would succeed at once.
	Ready bool `json:"ready"`
}

// TopicStatus is how one topic of a mirror stands.
type TopicStatus struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	Lag
	// Missed counts the offsets that the source deleted before they were copied.
	Missed int64 `json:"missed_records,omitempty"`
	// MayLackTombstones says that keys which the source has deleted may still have a value here.
	MayLackTombstones bool `json:"may_lack_tombstones,omitempty"`
	// Stopped counts the partitions that are no longer copied.
	Stopped int    `json:"stopped_partitions,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// Statuses returns the status of every mirror, by name.
func Statuses(image *metadata.Image, now time.Time) []Status {
	statuses := []Status{}
	for _, name := range slices.Sorted(maps.Keys(image.Mirrors)) {
		statuses = append(statuses, StatusOf(image, image.Mirrors[name], now))
	}
	return statuses
}

// StatusOf returns one mirror's status.
func StatusOf(image *metadata.Image, m *metadata.Mirror, now time.Time) Status {
	status := Status{
		Name: m.Name, State: m.Phase.String(), Source: m.Spec.Servers, Pattern: m.Spec.Topics, Exclude: m.Spec.Exclude,
		BytesPerSecond: m.Spec.BytesPerSecond, Surveyed: m.Survey.Done, Problems: slices.Clone(m.Survey.Problems),
		Refusal: m.Promotion.Refusal, Aborted: m.Promotion.Aborted, Topics: []TopicStatus{},
	}
	topics, reports := image.TopicsOfMirror(m.Name), image.LiveReports(m)
	lags, unreported := map[metadata.TopicID]metadata.MirrorLag{}, 0
	for _, topic := range topics {
		unreported += len(topic.Partitions)
	}
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		report := reports[id]
		unreported -= report.Partitions
		if report.Problem != "" && !slices.Contains(status.Problems, report.Problem) {
			status.Problems = append(status.Problems, report.Problem)
		}
		for _, lag := range report.Topics {
			lags[lag.Topic] = joined(lags[lag.Topic], lag)
		}
	}

	whole := metadata.MirrorLag{Unknown: unreported != 0 || !m.IsActive() || !m.Survey.Done}
	unknown := whole.Unknown
	for _, topic := range topics {
		described, lag := describeTopic(topic, lags[topic.ID])
		lag.Unknown = lag.Unknown || unknown
		described.Lag = lagOf(lag, now)
		status.Topics, whole = append(status.Topics, described), joined(whole, lag)
	}
	status.Lag = lagOf(whole, now)
	status.Ready = status.Ready && len(status.Problems) == 0 && len(topics) > 0
	return status
}

// describeTopic returns a topic's status without its Lag, and the lag that its stopped partitions leave it with.
func describeTopic(topic *metadata.Topic, lag metadata.MirrorLag) (TopicStatus, metadata.MirrorLag) {
	described := TopicStatus{Name: topic.Name, Partitions: len(topic.Partitions)}
	for index, p := range topic.Origin.Partitions {
		described.Missed += p.Missed
		described.MayLackTombstones = described.MayLackTombstones || p.MayLackTombstones
		if p.Halt == "" {
			continue
		}
		if described.Stopped == 0 {
			lag.Unknown, lag.Problem = true, fmt.Sprintf("partition %d has stopped: %s", index, p.Halt)
		}
		described.Stopped++
	}
	described.Problem = lag.Problem
	return described, lag
}

func joined(a, b metadata.MirrorLag) metadata.MirrorLag {
	sinceMs := min(cmp.Or(a.SinceMs, b.SinceMs), cmp.Or(b.SinceMs, a.SinceMs))
	return metadata.MirrorLag{
		Offsets: a.Offsets + b.Offsets, SinceMs: sinceMs, Written: a.Written || b.Written,
		Unknown: a.Unknown || b.Unknown, Problem: cmp.Or(a.Problem, b.Problem),
	}
}

func lagOf(reported metadata.MirrorLag, now time.Time) Lag {
	if reported.Unknown {
		return Lag{Written: reported.Written}
	}
	lag := Lag{Records: new(reported.Offsets), Seconds: new(0.0), Written: reported.Written}
	if reported.SinceMs != 0 {
		*lag.Seconds = float64(max(now.UnixMilli()-reported.SinceMs, 0)) / 1000
	}
	lag.Ready = reported.Offsets == 0 && !reported.Written
	return lag
}

// Trouble returns the first problem of the mirror or of any of its topics, or "".
func (s Status) Trouble() string {
	if len(s.Problems) > 0 {
		return s.Problems[0]
	}
	for _, topic := range s.Topics {
		if topic.Problem != "" {
			return fmt.Sprintf("topic %q, %s", topic.Name, topic.Problem)
		}
	}
	return ""
}

// Unmatched lists the parts of the mirror's pattern that none of its topics matches, and that may be misspelt.
func (s Status) Unmatched() (parts []string) {
	for _, part := range partsOf(s.Pattern) {
		pattern, err := compile(part)
		if err == nil && !slices.ContainsFunc(s.Topics, func(topic TopicStatus) bool { return pattern.Matches(topic.Name) }) {
			parts = append(parts, part)
		}
	}
	return parts
}
