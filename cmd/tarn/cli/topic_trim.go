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

func newTrimCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trim TOPIC",
		Short: "Delete a topic's oldest records",
		Long:  "Delete a topic's oldest records. It only shows where each partition would start, unless given --execute.",
		Example: `  tarn topic trim orders --before-time 48h
  tarn topic trim orders --partition 3 --before-offset 1500 --execute`,
	}
	flags := cmd.Flags()
	partitions := flags.Int32Slice("partition", nil, "only this `partition`; may be repeated")
	offset := flags.Int64("before-offset", 0, "the records before this `offset`")
	timeText := flags.String("before-time", "", "the records before the first from this `time` on: 2027-01-31T08:00:00Z, or how long ago, as in 48h")
	all := flags.Bool("all", false, "all the records that it has now")
	execute := flags.Bool("execute", false, "delete them")
	cmd.MarkFlagsMutuallyExclusive("before-offset", "before-time", "all")
	show := newPrinter(cmd)
	takeTopic(cmd, 0, func(name string, _ []string) (err error) {
		var at time.Time
		if flags.Changed("before-time") {
			at, err = parseTime("--before-time", *timeText)
		} else if !*all && !flags.Changed("before-offset") {
			err = errors.New("say which records to delete: --before-offset, --before-time or --all")
		}
		if err != nil {
			return err
		}
		return t.with(cmd, func(ctx context.Context, s *session) error {
			spans, err := s.spans(ctx, name, *partitions, at)
			result := trimReport{Topic: name, Executed: *execute}
			for _, span := range spans {
				move := offsetMove{Partition: span.partition, From: &span.start, To: span.atTime}
				if *all {
					move.To = span.end
				} else if at.IsZero() {
					move.To = max(*offset, span.start)
					err = cmp.Or(err, span.check(name, move.To))
				}
				result.Moves = append(result.Moves, move)
			}
			if err == nil && *execute {
				err = s.trim(ctx, name, result.Moves)
			}
			if err != nil {
				return err
			}
			return show(result)
		})
	})
	return cmd
}

func (s *session) trim(ctx context.Context, topic string, moves []offsetMove) error {
	starts := kadm.Offsets{}
	for _, move := range moves {
		starts.AddOffset(topic, move.Partition, move.To, -1)
	}
	deleted, err := s.admin().DeleteRecords(ctx, starts)
	err = cmp.Or(err, deleted.Error())
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.PolicyViolation):
		return fmt.Errorf("records cannot be deleted from %q while its cleanup.policy is compact alone", topic)
	}
	return fmt.Errorf("trim %q, which may have been done in some of its partitions: %w", topic, err)
}

type trimReport struct {
	Topic    string       `json:"topic"`
	Executed bool         `json:"executed"`
	Moves    []offsetMove `json:"partitions"`
}

func (r trimReport) print(w io.Writer) {
	printMoves(w, r.Moves)
	if r.Executed {
		fmt.Fprintf(w, "Trimmed topic %s.\n", r.Topic)
	} else {
		fmt.Fprintln(w, "Nothing was deleted: --execute does that.")
	}
}
