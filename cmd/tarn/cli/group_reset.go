package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// reset is the flags of `group reset`.
type reset struct {
	topic            string
	partitions       []int32
	earliest, latest bool
	offset, shift    int64
	time             string
	execute          bool
	given            func(flag string) bool
}

func newResetCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset GROUP --topic TOPIC",
		Short: "Move a group's offsets in a topic",
		Long:  "Move a group's offsets in a topic. It only shows the change, unless given --execute. The group must have no members.",
		Example: `  tarn group reset billing --topic orders --to-earliest
  tarn group reset billing --topic orders --to-time 2027-01-31T08:00:00Z --execute
  tarn group reset billing --topic orders --partition 3 --shift -100 --execute`,
	}
	flags := cmd.Flags()
	r := reset{given: flags.Changed}
	flags.StringVar(&r.topic, "topic", "", "the topic's `name`")
	flags.Int32SliceVar(&r.partitions, "partition", nil, "only this `partition`; may be repeated")
	flags.BoolVar(&r.earliest, "to-earliest", false, "to the first record")
	flags.BoolVar(&r.latest, "to-latest", false, "to the end")
	flags.Int64Var(&r.offset, "to-offset", 0, "to this `offset`")
	flags.StringVar(&r.time, "to-time", "", "to the first record from this `time` on: 2027-01-31T08:00:00Z, or how long ago, as in 90m")
	flags.Int64Var(&r.shift, "shift", 0, "by this `number` of offsets, which may be negative, as far as the partition reaches")
	flags.BoolVar(&r.execute, "execute", false, "make the change")
	ways := []string{"to-earliest", "to-latest", "to-offset", "to-time", "shift"}
	cmd.MarkFlagsMutuallyExclusive(ways...)
	cmd.MarkFlagsOneRequired(ways...)
	_ = cmd.MarkFlagRequired("topic") // It exists.
	t.completingFlag(cmd, "topic", topicNames)
	t.takeName(cmd, "group", func(ctx context.Context, s *session, name string) (report, error) { return r.run(ctx, s, name) })
	return cmd
}

type resetReport struct {
	Group    string       `json:"group"`
	Topic    string       `json:"topic"`
	Executed bool         `json:"executed"`
	Moves    []offsetMove `json:"partitions"`
}

type offsetMove struct {
	Partition int32  `json:"partition"`
	From      *int64 `json:"from"` // Nil if there was no offset.
	To        int64  `json:"to"`
}

func printMoves(w io.Writer, moves []offsetMove) {
	row(w, "PARTITION", "FROM", "TO")
	for _, move := range moves {
		row(w, move.Partition, move.From, move.To)
	}
}

func (r resetReport) print(w io.Writer) {
	printMoves(w, r.Moves)
	if r.Executed {
		fmt.Fprintf(w, "Moved group %s in %s.\n", printable(r.Group), r.Topic)
	} else {
		fmt.Fprintln(w, "Nothing was changed: --execute does that.")
	}
}

func (r reset) run(ctx context.Context, s *session, name string) (_ report, err error) {
	var at time.Time
	if r.given("to-time") {
		at, err = parseTime("--to-time", r.time)
	}
	if err != nil {
		return nil, err
	}
	spans, err := s.spans(ctx, r.topic, r.partitions, at)
	if err != nil {
		return nil, err
	}
	group, exists, err := s.findGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	var current kadm.Offsets
	if exists {
		current, err = s.offsetsOf(ctx, group)
	} else {
		s.remark("there is no group %q yet, so the reset creates a consumer group", name)
	}
	if err != nil {
		return nil, err
	}
	result, wanted := resetReport{Group: name, Topic: r.topic, Executed: r.execute}, kadm.Offsets{}
	for _, span := range spans {
		move := offsetMove{Partition: span.partition}
		if offset, committed := current.Lookup(r.topic, span.partition); committed {
			move.From = &offset.At
		}
		move.To, err = r.destination(span, move.From)
		if err != nil {
			return nil, err
		}
		result.Moves = append(result.Moves, move)
		wanted.AddOffset(r.topic, span.partition, move.To, -1)
	}
	if !r.execute {
		return result, nil
	}
	return result, s.moveGroup(ctx, group, wanted)
}

func (r reset) destination(span partitionSpan, from *int64) (int64, error) {
	switch {
	case r.earliest:
		return span.start, nil
	case r.latest:
		return span.end, nil
	case r.given("to-offset"):
		return r.offset, span.check(r.topic, r.offset)
	case r.given("to-time"):
		return span.atTime, nil
	case !r.given("shift"):
		return 0, errors.New("say where to: --to-earliest and --to-latest cannot be false")
	case from == nil:
		return 0, fmt.Errorf("the group has no offset to shift in %s-%d: --partition picks others", r.topic, span.partition)
	}
	return *from + min(max(r.shift, span.start-*from), span.end-*from), nil
}

func (s *session) moveGroup(ctx context.Context, group listedGroup, offsets kadm.Offsets) (err error) {
	if group.Type == shareGroup {
		altered, failure := s.admin().AlterShareGroupOffsets(ctx, group.Name, offsets)
		err = cmp.Or(failure, altered.Error())
	} else if _, err = s.groupOffsets(ctx, group.Name); err == nil { // That waits for a new cluster's first coordinator.
		committed, failure := s.admin().CommitOffsets(ctx, group.Name, offsets)
		err = cmp.Or(failure, committed.Error())
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.NonEmptyGroup) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress):
		return errHasMembers(group.Name)
	}
	return fmt.Errorf("move the group %q: %w", group.Name, err)
}
