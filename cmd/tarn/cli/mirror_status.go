package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

var errNoMirrors = errors.New("these brokers cannot run a mirror: --bootstrap-server must name the Tarn cluster to copy into, and --source the other")

// brokerRefusal is an error that asking again would not mend.
type brokerRefusal struct{ error }

func newMirrorStatusCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Aliases: []string{"list"},
		Short:   "Show how far the mirrors are behind, and whether they are ready to promote",
		Example: "  tarn mirror status\n  tarn mirror status old --json",
		Args:    cobra.MaximumNArgs(1),
	}
	show := newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			name := cmp.Or(args...)
			statuses, err := s.mirrors(ctx, name)
			switch {
			case err != nil:
				return err
			case name != "":
				return show(mirrorReport{statuses[0]})
			}
			return show(mirrorsReport(statuses))
		})
	}
	return cmd
}

// mirrors returns the status of one mirror, or of all for the empty name.
func (s *session) mirrors(ctx context.Context, name string) ([]mirror.Status, error) {
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: mirror.Resource, ResourceName: name}}}
	response, err := request.RequestWith(ctx, s.Client)
	if err != nil {
		return nil, fmt.Errorf("describe the mirrors: %w", err)
	}
	statuses := []mirror.Status{}
	for _, resource := range response.Resources {
		err, message := kerr.ErrorForCode(resource.ErrorCode), *cmp.Or(resource.ErrorMessage, new(""))
		switch {
		case errors.Is(err, kerr.InvalidRequest) && !strings.Contains(message, "mirror"):
			return nil, errNoMirrors
		case err != nil:
			return nil, brokerRefusal{refused(err, message)}
		}
		for _, config := range resource.Configs {
			var status mirror.Status
			if err := json.Unmarshal([]byte(*cmp.Or(config.Value, new(""))), &status); err != nil {
				return nil, errNoMirrors
			}
			statuses = append(statuses, status)
		}
	}
	if name != "" && len(statuses) == 0 {
		return nil, errNoMirrors
	}
	return statuses, nil
}

type mirrorsReport []mirror.Status

func (r mirrorsReport) print(w io.Writer) {
	if len(r) == 0 {
		fmt.Fprintln(w, "There are no mirrors.")
	}
	for i, status := range r {
		if i > 0 {
			fmt.Fprintln(w)
		}
		mirrorReport{status}.print(w)
	}
}

type mirrorReport struct{ mirror.Status }

func (r mirrorReport) print(w io.Writer) {
	fmt.Fprintf(w, "Mirror %s of %s: %s\n", r.Name, printable(strings.Join(r.Source, ",")), r.headline())
	for _, problem := range r.Problems {
		fmt.Fprintf(w, "Problem: %s\n", printable(problem))
	}
	if r.Refusal != "" {
		fmt.Fprintf(w, "The last promotion was refused: %s\n", printable(r.Refusal))
	}
	if len(r.Topics) == 0 {
		return
	}
	row(w, "TOPIC", "PARTITIONS", "LAG", "BEHIND", "STATE")
	for _, topic := range r.Topics {
		behind := ""
		if topic.Seconds != nil {
			behind = span(*topic.Seconds)
		}
		row(w, topic.Name, topic.Partitions, topic.Records, behind, describeCopy(topic))
	}
}

func (r mirrorReport) headline() string {
	switch {
	case r.State == metadata.MirrorPromoted.String():
		return "promoted"
	case r.State == metadata.MirrorStopped.String():
		return "stopped, and its topics are read-only"
	case r.Surveyed && len(r.Topics) == 0 && len(r.Problems) == 0:
		return fmt.Sprintf("%s, but no topic matches %s yet", r.State, printable(r.Pattern))
	case r.State == metadata.Mirroring.String():
		return fmt.Sprintf("mirroring at up to %s/s; %s", humanize.IBytes(uint64(r.BytesPerSecond)), describeProgress(r.Lag))
	}
	return r.State + "; " + describeProgress(r.Lag)
}

func describeProgress(lag mirror.Lag) string {
	switch {
	case lag.Records == nil:
		return "the lag is not known"
	case lag.Ready:
		return "ready to promote"
	case *lag.Records > 0:
		return fmt.Sprintf("%s and %s behind", plural(int(*lag.Records), "record"), span(*lag.Seconds))
	case lag.Written:
		return "caught up, and the source is being written to"
	}
	return "caught up"
}

// describeWait says what a promotion is most likely waiting for.
func describeWait(status mirror.Status) string {
	switch {
	case status.Trouble() != "":
		return printable(status.Trouble())
	case status.Records != nil && *status.Records == 0:
		return "all is copied, and the source is given time to end its open transactions"
	}
	return describeProgress(status.Lag)
}

func describeCopy(topic mirror.TopicStatus) string {
	var parts []string
	switch {
	case topic.Problem != "":
		parts = append(parts, printable(topic.Problem))
	case topic.Ready:
		parts = append(parts, "ready")
	case topic.Written:
		parts = append(parts, "being written to")
	case topic.Records != nil:
		parts = append(parts, "catching up")
	}
	return strings.Join(append(parts, lossesOf(topic)...), "; ")
}

func lossesOf(topic mirror.TopicStatus) (losses []string) {
	if topic.Missed > 0 {
		losses = append(losses, fmt.Sprintf("the source deleted %s before the mirror had them", plural(int(topic.Missed), "offset")))
	}
	if topic.MayLackTombstones {
		losses = append(losses, "it fell behind for longer than delete.retention.ms, so keys that the source has deleted may live on")
	}
	return losses
}

type mirrorChange struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

func (c mirrorChange) print(w io.Writer) {
	fmt.Fprintf(w, "Mirror %s is %s.\n", c.Name, c.State)
	if c.State == metadata.MirrorStopped.String() {
		fmt.Fprintf(w, "Its topics stay read-only until it is started again, or `tarn mirror promote %s --force` is run.\n", c.Name)
	}
}

type promotionReport struct {
	mirrorChange
	Topics  []string `json:"topics"`
	Aborted int      `json:"aborted_transactions"`
	// Losses has, by topic, what its copy lacks.
	Losses map[string][]string `json:"losses,omitempty"`
}

// promotionOf takes the topics from a status before the promotion, as they are the mirror's no longer.
func promotionOf(before, after mirror.Status) promotionReport {
	r := promotionReport{mirrorChange: mirrorChange{after.Name, after.State}, Topics: []string{}, Aborted: after.Aborted, Losses: map[string][]string{}}
	for _, topic := range before.Topics {
		r.Topics = append(r.Topics, topic.Name)
		if losses := lossesOf(topic); len(losses) > 0 {
			r.Losses[topic.Name] = losses
		}
	}
	return r
}

func (r promotionReport) print(w io.Writer) {
	fmt.Fprintf(w, "Mirror %s is promoted, and its topics take writes.\n", r.Name)
	if r.Aborted > 0 {
		fmt.Fprintf(w, "Aborted %s, counting one for each partition.\n", plural(r.Aborted, "open transaction"))
	}
	for _, topic := range r.Topics {
		for _, loss := range r.Losses[topic] {
			fmt.Fprintf(w, "Topic %s: %s.\n", topic, loss)
		}
	}
}
