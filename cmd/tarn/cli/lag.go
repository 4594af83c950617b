package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/tarnlog/tarn/cluster/lag"
	lagprobe "github.com/tarnlog/tarn/cluster/lag/probe"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	watchInterval = 2 * time.Second
	// measureTimeout keeps a check that a monitor runs from hanging.
	measureTimeout = 2 * time.Minute
)

// cannotTell is a failure to measure, as opposed to a bad result.
type cannotTell struct{ error }

func (e cannotTell) Unwrap() error { return e.error }

// ExitStatus returns the status that the process ends with after a command's error.
func ExitStatus(err error) int {
	if errors.As(err, new(cannotTell)) {
		return 2
	}
	return 1
}

// inTrouble is a bad result.
type inTrouble struct{ error }

func newLagCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lag",
		Short: "Show how far groups are behind, and how long until retention overtakes them",
		Long: "Show how far each group is behind in each partition, and its margin: the time until the oldest record\n" +
			"that it has not read may be deleted. The worst come first. It works on Apache Kafka too.\n\n" +
			"Exits 1 when a margin is under --fail-under or records were lost, and 2 when it cannot tell.",
		Example: "  tarn lag\n  tarn lag --group billing --watch\n  tarn lag --topic orders --fail-under 15m --json",
	}
	t, show := newTarget(cmd), newPrinter(cmd)
	var filter lagprobe.Filter
	cmd.Flags().StringVar(&filter.Group, "group", "", "only the group of this `name`")
	cmd.Flags().StringVar(&filter.Topic, "topic", "", "only the topic of this `name`")
	watch := cmd.Flags().Bool("watch", false, "measure again every 2 s, until Ctrl-C")
	failUnder := cmd.Flags().Duration("fail-under", 0, "exit 1 if a margin is under this `time`, such as 15m")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return cannotTell{err} })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return cannotTell{fmt.Errorf("unexpected argument %q: name a group with --group, or a topic with --topic", args[0])}
		}
		if *failUnder < 0 {
			return cannotTell{errors.New("--fail-under must not be negative")}
		}
		err := t.with(cmd, func(ctx context.Context, s *session) error {
			check := func() error { return s.checkLag(ctx, filter, *failUnder, show) }
			if *watch {
				return s.watchLag(ctx, check)
			}
			return check()
		})
		if err != nil && !errors.As(err, new(inTrouble)) {
			return cannotTell{err}
		}
		return err
	}
	t.completingTopics(cmd).ValidArgsFunction = cobra.NoFileCompletions // Only --topic takes one.
	return cmd
}

// watchLag outlasts failures, and ends with the outcome of the last whole check.
func (s *session) watchLag(ctx context.Context, check func() error) error {
	for last := errors.New("interrupted before the first measurement"); ; {
		err := check()
		if ctx.Err() != nil {
			return last
		}
		if last = err; err != nil {
			s.remark("%v", err)
		}
		if !pause.For(ctx, watchInterval) {
			return last
		}
	}
}

// checkLag prints what it can measure. Trouble that it has seen outweighs what it could not see.
func (s *session) checkLag(ctx context.Context, filter lagprobe.Filter, failUnder time.Duration, show func(report) error) error {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	if filter.Topic != "" {
		if _, err := s.topic(ctx, filter.Topic, false); err != nil {
			return err
		}
	}
	rows, unknown := lagprobe.Measure(ctx, s.Client, filter)
	switch {
	case len(rows) > 0:
	case unknown != nil:
		return unknown
	case filter.Group != "" && filter.Topic != "":
		return fmt.Errorf("group %q has committed no offset in topic %q", filter.Group, filter.Topic)
	case filter.Group != "":
		return fmt.Errorf("group %q does not exist, or has committed no offset", filter.Group)
	}
	if err := show(lagReport(rows)); err != nil {
		return err
	}
	trouble := troubleIn(lag.ByTopic(rows), failUnder)
	if trouble == nil {
		return unknown
	}
	if unknown != nil {
		s.remark("some rows are missing: %v", unknown)
	}
	return inTrouble{trouble}
}

// troubleIn describes the first of some rows that are sorted worst first.
func troubleIn(rows []lag.Row, failUnder time.Duration) error {
	switch {
	case len(rows) == 0:
	case rows[0].Lost > 0:
		return fmt.Errorf("group %q has lost %s of topic %q", rows[0].Group, plural(int(rows[0].Lost), "record"), rows[0].Topic)
	case rows[0].Margin() < failUnder.Seconds():
		return fmt.Errorf("group %q has a margin of %s in topic %q, which is under %v", rows[0].Group, span(rows[0].Margin()), rows[0].Topic, failUnder)
	}
	return nil
}

type lagReport []lag.Row

func (r lagReport) print(w io.Writer) {
	row(w, "GROUP", "TOPIC", "PARTITION", "LAG", "BEHIND", "MARGIN", "LOST")
	for _, p := range r {
		row(w, printable(p.Group), p.Topic, p.Partition, p.Lag, span(p.LagSeconds), span(p.Margin()), p.Lost)
	}
	if len(r) == 0 {
		return
	}
	row(w)
	row(w, "TOPIC", "SLOWEST GROUP", "LAG", "BEHIND", "MARGIN", "LOST")
	for _, t := range lag.Slowest(lag.ByTopic(r)) {
		row(w, t.Topic, printable(t.Group), t.Lag, span(t.LagSeconds), span(t.Margin()), t.Lost)
	}
}

// printable quotes a name that would upset the table or the terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(name)
	}
	return name
}

// span spells seconds in their two largest units. It is empty for +Inf.
func span(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch whole := int64(seconds); {
	case math.IsInf(seconds, 1):
		return ""
	case whole >= day:
		return fmt.Sprintf("%dd%dh", whole/day, whole%day/hour)
	case whole >= hour:
		return fmt.Sprintf("%dh%dm", whole/hour, whole%hour/minute)
	case whole >= minute:
		return fmt.Sprintf("%dm%ds", whole/minute, whole%minute)
	default:
		return fmt.Sprintf("%ds", whole)
	}
}
