package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	// mirrorPoll is how often a command that waits for a mirror asks how it stands.
	mirrorPoll = 100 * time.Millisecond
	// surveyPatience is how long `start` waits for the first topics.
	surveyPatience = 30 * time.Second
	// progressInterval is how often `promote` says what it waits for.
	progressInterval = 5 * time.Second
)

func newMirrorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "mirror",
		Aliases: []string{"mirrors"},
		Short:   "Copy topics and groups from another cluster, with the same offsets",
		Example: `  tarn mirror start old --source kafka-1:9092 --topics '.*'
  tarn mirror status
  tarn mirror promote old`,
	}
	needSubcommand(cmd, "start, status, pause, resume, promote or stop")
	t := newTarget(cmd)
	cmd.AddCommand(newMirrorStartCommand(t))
	for _, each := range []*cobra.Command{
		newMirrorStatusCommand(t), newPauseCommand(t), newResumeCommand(t), newPromoteCommand(t), newMirrorStopCommand(t),
	} {
		each.ValidArgsFunction = t.completingNames(mirrorNames)
		cmd.AddCommand(each)
	}
	return cmd
}

func newMirrorStartCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start NAME --source HOST:PORT --topics PATTERN",
		Short: "Start copying from another cluster",
		Long: "Start copying from another cluster. The brokers do the work, so it is they that must reach the source.\n\n" +
			"The copies are read-only until the mirror is promoted. Nothing is written to the source.",
		Example: `  tarn mirror start old --source kafka-1:9092 --topics '.*'
  tarn mirror start old --source kafka-1:9093 --source-config old.properties --topics 'orders,clicks.*' --diskless`,
	}
	var spec metadata.MirrorSpec
	flags := cmd.Flags()
	servers := flags.String("source", "", "the source's brokers as `host:port`, separated by commas")
	file := flags.String("source-config", "", "a properties `file` with a client's TLS and SASL settings for the source")
	flags.StringVar(&spec.Topics, "topics", "", "the topics, as regular `expressions` for whole names, separated by commas")
	flags.StringVar(&spec.Exclude, "exclude", "", "topics to leave out, as such `expressions`")
	flags.BoolVar(&spec.Diskless, "diskless", false, "make the copies diskless")
	flags.BoolVar(&spec.ACLs, "acls", false, "copy the source's ACLs too")
	flags.BoolVar(&spec.Quotas, "quotas", false, "copy the source's client quotas too")
	rate := flags.String("rate", humanize.IBytes(mirror.DefaultBytesPerSecond), "the most `bytes` a second to fetch from the source")
	t.takeName(cmd, "mirror", func(ctx context.Context, s *session, name string) (_ report, err error) {
		spec.BytesPerSecond, err = parseRate(*rate)
		if err == nil {
			err = readSource(&spec, *servers, *file)
		}
		if err == nil {
			err = s.alterMirror(ctx, name, mirror.StartAction, spec)
		}
		if err != nil {
			return nil, err
		}
		began := time.Now()
		status, err := s.awaitMirror(ctx, name, func(status mirror.Status) bool {
			return status.Surveyed && status.Records != nil || status.Trouble() != "" || time.Since(began) > surveyPatience
		})
		for _, part := range status.Unmatched() {
			s.remark("no topic of the mirror matches %q so far", part)
		}
		return mirrorReport{status}, err
	})
	return cmd
}

// readSource fills in how the brokers reach the source.
func readSource(spec *metadata.MirrorSpec, servers, file string) error {
	if file != "" {
		properties, err := settings.ReadClientProperties(file)
		if err != nil {
			return fmt.Errorf("--source-config: %w", err)
		}
		spec.Security, err = settings.PortableSecurity(properties)
		if err != nil {
			return fmt.Errorf("--source-config: %s: %w", file, err)
		}
		servers = cmp.Or(servers, properties["bootstrap.servers"])
	}
	spec.Servers = addressesIn(servers)
	switch {
	case len(spec.Servers) == 0:
		return errors.New("--source must name a broker of the cluster to copy from")
	case spec.Topics == "":
		return errors.New("--topics must say which topics to copy: '.*' matches all")
	}
	return nil
}

func parseRate(text string) (int64, error) {
	bytes, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	if err != nil {
		return 0, fmt.Errorf("--rate: %q is not a number of bytes, such as 50MiB", text)
	}
	rate := int64(min(bytes, math.MaxInt64))
	return rate, mirror.CheckRate(rate)
}

func newPauseCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "pause NAME", Short: "Stop copying for a while", Example: "  tarn mirror pause old"}
	t.takeName(cmd, "mirror", func(ctx context.Context, s *session, name string) (report, error) {
		return mirrorChange{name, "paused"}, s.alterMirror(ctx, name, string(metadata.PauseMirror), metadata.MirrorSpec{})
	})
	return cmd
}

func newResumeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume NAME",
		Short:   "Go on copying, and try the partitions that have stopped again",
		Example: "  tarn mirror resume old\n  tarn mirror resume old --rate 20MiB",
	}
	rate := cmd.Flags().String("rate", "", "the most `bytes` a second to fetch from now on")
	t.takeName(cmd, "mirror", func(ctx context.Context, s *session, name string) (_ report, err error) {
		var spec metadata.MirrorSpec
		if *rate != "" {
			spec.BytesPerSecond, err = parseRate(*rate)
		}
		if err == nil {
			err = s.alterMirror(ctx, name, string(metadata.ResumeMirror), spec)
		}
		return mirrorChange{name, "mirroring"}, err
	})
	return cmd
}

func newMirrorStopCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop NAME",
		Short: "Stop copying, and drop the source's credentials",
		Long: "Stop copying, and drop the source's credentials.\n\n" +
			"The topics stay, read-only. Starting the mirror again goes on from where they end, and `promote --force` makes them " +
			"take writes. A mirror that has no topics, or has been promoted, is removed.",
		Example: "  tarn mirror stop old",
	}
	t.takeName(cmd, "mirror", func(ctx context.Context, s *session, name string) (report, error) {
		if err := s.alterMirror(ctx, name, string(metadata.StopMirror), metadata.MirrorSpec{}); err != nil {
			return nil, err
		}
		remaining, err := s.mirrors(ctx, "")
		if slices.ContainsFunc(remaining, func(status mirror.Status) bool { return status.Name == name }) {
			return mirrorChange{name, "stopped"}, err
		}
		return mirrorChange{name, "removed"}, err
	})
	return cmd
}

func newPromoteCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote NAME",
		Short: "Finish copying, and make the topics take writes",
		Long: "Finish copying, and make the topics take writes. Stop the source's producers and consumers first.\n\n" +
			"The cluster does the work, and goes on if this command is interrupted. `tarn mirror resume` calls it off.",
		Example: "  tarn mirror promote old",
	}
	force := cmd.Flags().Bool("force", false, "do not ask the source, which is gone: what has not been copied is lost")
	t.takeName(cmd, "mirror", func(ctx context.Context, s *session, name string) (report, error) {
		action := metadata.PromoteMirror
		if *force {
			action = metadata.ForceMirror
		}
		return s.promote(ctx, name, action)
	})
	return cmd
}

func (s *session) promote(ctx context.Context, name string, action metadata.MirrorAction) (report, error) {
	last, err := s.awaitMirror(ctx, name, func(mirror.Status) bool { return true })
	if err != nil || last.State == metadata.MirrorPromoted.String() { // An earlier command may have been interrupted.
		return promotionOf(last, last), err
	}
	if err := s.alterMirror(ctx, name, string(action), metadata.MirrorSpec{}); err != nil {
		return nil, err
	}
	remarked := time.Now()
	status, err := s.awaitMirror(ctx, name, func(status mirror.Status) bool {
		if status.State != metadata.MirrorPromoting.String() {
			return true
		}
		last = status
		if time.Since(remarked) >= progressInterval {
			remarked = time.Now()
			s.remark("still promoting: %s", describeWait(status))
		}
		return false
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("the promotion may go on, and `tarn mirror status` shows how it ends: %w", err)
	case status.State != metadata.MirrorPromoted.String():
		return nil, fmt.Errorf("mirror %q was not promoted: %s", name, cmp.Or(printable(status.Refusal), "it is now "+status.State))
	}
	return promotionOf(last, status), nil
}

func (s *session) alterMirror(ctx context.Context, name, action string, spec metadata.MirrorSpec) error {
	if _, err := s.mirrors(ctx, ""); errors.Is(err, errNoMirrors) { // Credentials are not sent to a broker that has no use for them.
		return err
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return alterConfigs(ctx, s.seed, kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: mirror.Resource, ResourceName: name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: action, Value: new(string(text))}},
	})
}

// awaitMirror asks for a mirror's status until that is as wanted. It gives up if no broker answers for a while.
func (s *session) awaitMirror(ctx context.Context, name string, wanted func(mirror.Status) bool) (mirror.Status, error) {
	for answered := time.Now(); ; {
		statuses, err := s.mirrors(ctx, name)
		if _, final := errors.AsType[brokerRefusal](err); final || errors.Is(err, errNoMirrors) || err != nil && time.Since(answered) > retryTimeout {
			return mirror.Status{}, err
		}
		if err == nil && wanted(statuses[0]) {
			return statuses[0], nil
		}
		if err == nil {
			answered = time.Now()
		}
		if !pause.For(ctx, mirrorPoll) {
			return mirror.Status{}, ctx.Err()
		}
	}
}
