package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cmd/tarn/cli"
	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/compaction/backup"
)

// maxListed keeps one list from scrolling the rest of the report off the screen.
const maxListed = 20

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild a lost quorum's metadata from the bucket, or from one surviving voter",
		Long: `Rebuild one controller's metadata, from the copy in the bucket or from its own disk, and report what
may be missing. Stop every node first, and empty the other controllers' raft directories. Then start
the nodes as usual. The cluster deletes nothing until it is told to with --confirm.`,
		Example: "  tarn recover --config server.properties --dry-run\n  tarn recover --config server.properties\n" +
			"  tarn recover --confirm --bootstrap-server kafka1:9092",
		Args: cobra.NoArgs,
	}
	var how node.Recovery
	sources, flags := settings.Sources{Env: os.Environ()}, cmd.Flags()
	flags.StringVar(&sources.File, "config", "", "a controller's server.properties `file`")
	flags.StringArrayVar(&sources.Flags, "set", nil, "a setting, as `key=value`; may be repeated")
	flags.StringVar(&how.ClusterID, "cluster-id", "", "the `id` of the cluster to recover, if the bucket holds several")
	flags.BoolVar(&how.FromDisk, "from-disk", false, "recover from this voter's own log, as the others are gone for good")
	flags.BoolVar(&how.Force, "force", false, "go on although this node has a metadata log, which is set aside, or a broker's address takes connections")
	flags.Uint64Var(&how.UpToIndex, "up-to-index", 0, "use the bucket's copy only up to this raft `index`, as when an earlier recovery was a mistake")
	cmd.MarkFlagsMutuallyExclusive("from-disk", "up-to-index")
	flags.BoolVar(&how.DryRun, "dry-run", false, "only report")
	asJSON := flags.Bool("json", false, "print JSON")
	confirming := flags.Bool("confirm", false, "let the running, recovered cluster delete the objects that its metadata does not know")
	confirm := cli.Confirmer(cmd)
	for _, offline := range []string{"config", "set", "cluster-id", "from-disk", "force", "up-to-index", "dry-run"} {
		cmd.MarkFlagsMutuallyExclusive("confirm", offline)
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		show := func(report any, text string) error {
			if *asJSON {
				return cli.PrintJSON(cmd.OutOrStdout(), report)
			}
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		}
		if *confirming {
			wasHeld, err := confirm()
			if err != nil {
				return err
			}
			text := "No recovery awaits confirmation.\n"
			if wasHeld {
				text = "Confirmed. The cluster now deletes the objects that its metadata does not know.\n"
			}
			return show(map[string]bool{"confirmed": wasHeld}, text)
		}
		if flags.Changed("bootstrap-server") || flags.Changed("command-config") {
			return errors.New("--bootstrap-server and --command-config go with --confirm: the recovery itself runs offline")
		}
		values, _, err := settings.Load(sources)
		if err != nil {
			return err
		}
		report, err := node.Recover(cmd.Context(), values, how)
		if err != nil {
			return err
		}
		return show(report, describeRecovery(report))
	}
	return cmd
}

// prose is a report for people.
type prose struct{ strings.Builder }

func (p *prose) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// list prints a heading and its items, unless there are none.
func (p *prose) list(heading string, items []string) {
	if len(items) == 0 {
		return
	}
	p.line("\n%s", heading)
	for _, item := range items[:min(len(items), maxListed)] {
		p.line("  %s", item)
	}
	if len(items) > maxListed {
		p.line("  and %d more; --json lists all", len(items)-maxListed)
	}
}

func describeRecovery(r *node.Recovered) string {
	var p prose
	switch {
	case r.Source == "disk":
		p.line("Cluster %s, from this node's log and the bucket, if any, up to raft index %d.", r.ClusterID, r.Index)
	case r.Index == 0:
		p.line("Cluster %s, from its WAL objects alone: it had not yet copied its metadata.", r.ClusterID)
	default:
		p.line("Cluster %s, from the copy made at %s, up to raft index %d.", r.ClusterID, r.CopyTime.Format(time.RFC3339), r.Index)
	}
	p.line("Diskless records that came later are restored from the WAL, with their topics. Other later changes are lost.")
	p.list("Passed over:", r.Damage)

	var diskless, copied, internal, classic []string
	for _, topic := range r.Topics {
		if len(topic.EndOffsets) > 0 {
			diskless = append(diskless, fmt.Sprintf("%s: end offsets %s, going on at %s", topic.Name, abridged(topic.EndOffsets), abridged(topic.NextOffsets)))
		}
		switch {
		case len(topic.Copied) > 0 && metadata.IsInternal(topic.Name):
			last := slices.MaxFunc(topic.Copied, func(a, b node.RecoveredCopy) int { return a.UploadTime.Compare(b.UploadTime) })
			internal = append(internal, fmt.Sprintf("%s: %s", topic.Name, describeUpload(last)))
		case len(topic.Copied) > 0:
			for _, each := range topic.Copied {
				copied = append(copied, fmt.Sprintf("%s-%d: restored up to offset %d; %s", topic.Name, each.Partition, each.EndOffset, describeUpload(each)))
			}
		case len(topic.Brokers) > 0:
			classic = append(classic, fmt.Sprintf("%s: on brokers %v", topic.Name, topic.Brokers))
		}
	}
	p.list("Diskless topics, each with a gap in its offsets:", diskless)
	if r.AbortedTransactions > 0 {
		p.line("Open transactions that were aborted: %d.", r.AbortedTransactions)
	}
	if r.OpenTransactions > 0 {
		p.line("Open transactions: %d. Their coordinators end them; those that they have forgotten are aborted.", r.OpenTransactions)
	}
	p.list("Tiered and other copied partitions. One that lost all its replicas goes on after a gap, and MAY BE MISSING what came later:", copied)
	p.list("Internal topics. Where their replicas are lost, groups go on from the offsets that had been uploaded:", internal)
	p.list("Classic topics, whose records are only on their brokers' disks. A partition that lost all its replicas comes back empty:", classic)
	if r.Bucket != nil {
		p.findings(r.Bucket)
		if r.SomeLost {
			p.line("\nSome WAL objects that are newer than the restored metadata may be LOST, with their records.")
		}
	}

	if r.DryRun {
		p.line("\nThis was a dry run: nothing was changed.")
		return p.String()
	}
	p.line("\nRebuilt %s.", r.RaftDir)
	if r.FormerDir != "" {
		p.line("What it held is in %s.", r.FormerDir)
	}
	p.line("Start the nodes, the other controllers with empty raft directories. Once every broker that will\n" +
		"return is up and the data is as you expect, run `tarn recover --confirm`. Until then nothing is deleted.")
	return p.String()
}

func (p *prose) findings(f *backup.Findings) {
	var newer, missing []string
	for _, share := range f.NewerBatches {
		if share.AtOldOffsets+share.AfterGap > 0 {
			newer = append(newer, fmt.Sprintf("%s-%d: %d at their old offsets, %d after the gap", share.Topic, share.Partition, share.AtOldOffsets, share.AfterGap))
		}
	}
	for _, object := range f.Missing {
		for _, r := range object.Ranges {
			missing = append(missing, fmt.Sprintf("%s-%d, offsets %d to %d: %s", r.Topic, r.Partition, r.Base, r.End-1, object.Key))
		}
	}
	p.line("\nWAL objects newer than the restored metadata: %d. Indexed objects missing from the bucket: %d.", len(f.NewerWAL), len(f.Missing))
	p.list("Records restored from the newer objects. Consumers may read those after the gap a second time:", newer)
	p.list("Newer objects that are damaged:", f.Unreadable)
	p.list("Records in the missing objects:", missing)
	if len(missing) > 0 {
		p.line("Compaction may have moved them to objects that only newer metadata knows. Confirming deletes those.")
	}
}

func describeUpload(copied node.RecoveredCopy) string {
	if copied.UploadTime.IsZero() {
		return "nothing was uploaded"
	}
	text := "last upload at " + copied.UploadTime.Format(time.RFC3339)
	if copied.KnownMissing > 0 {
		text += fmt.Sprintf(", which left %d committed offsets behind", copied.KnownMissing)
	}
	return text
}

func abridged(offsets []int64) string {
	if len(offsets) > maxListed {
		return fmt.Sprintf("%v and %d more", offsets[:maxListed], len(offsets)-maxListed)
	}
	return fmt.Sprint(offsets)
}
