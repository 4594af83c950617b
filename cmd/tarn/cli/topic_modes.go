package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/tierstate"
)

// unknownMode is that of a topic whose configs the ACLs hide.
const unknownMode tierstate.Mode = "unknown"

// modeOf returns the mode that a topic has, or is changing to.
func modeOf(configs map[string]kadm.Config) tierstate.Mode {
	if len(configs) == 0 {
		return unknownMode
	}
	diskless, tiered := configs[settings.DisklessKey], configs[settings.TieredKey]
	return tierstate.ModeOf(diskless.MaybeValue() == "true", tiered.MaybeValue() == "true")
}

// modeText spells a topic's mode, given how many of its partitions have yet to take it.
func modeText(mode tierstate.Mode, changing int) string {
	if changing > 0 {
		return "changing to " + string(mode)
	}
	return string(mode)
}

// modeFlags are --diskless and --tiered, each of which stands for a config.
type modeFlags struct {
	cmd              *cobra.Command
	diskless, tiered *bool
}

func newModeFlags(cmd *cobra.Command) modeFlags {
	return modeFlags{
		cmd:      cmd,
		diskless: cmd.Flags().Bool("diskless", false, "keep the records in object storage alone; with =false, give the topic replicas"),
		tiered:   cmd.Flags().Bool("tiered", false, "upload the records to object storage, so that the replicas need keep only the latest"),
	}
}

// addTo sets the configs for the flags that were given.
func (f modeFlags) addTo(configs map[string]*string) error {
	if err := f.set(configs, "diskless", settings.DisklessKey, *f.diskless); err != nil {
		return err
	}
	if stated := configs[settings.DisklessKey]; *f.tiered && stated != nil && strings.EqualFold(*stated, "true") {
		return errors.New("--tiered is for a topic with replicas, and a diskless one has none: choose one of the two")
	}
	return f.set(configs, "tiered", settings.TieredKey, *f.tiered)
}

func (f modeFlags) set(configs map[string]*string, flag, key string, on bool) error {
	if !f.cmd.Flags().Changed(flag) {
		return nil
	}
	value := strconv.FormatBool(on)
	if stated := configs[key]; stated != nil && !strings.EqualFold(*stated, value) {
		return fmt.Errorf("--%s contradicts --config %s=%s", flag, key, *stated)
	}
	configs[key] = &value
	return nil
}

// overrule lets --tiered also mean --diskless=false, for a topic that would otherwise be diskless. It cannot
// always mean that, because Apache Kafka refuses the key.
func (f modeFlags) overrule(configs map[string]*string, otherwise tierstate.Mode) {
	if *f.tiered && otherwise == tierstate.Diskless {
		configs[settings.DisklessKey] = new("false")
	}
}

// storage returns where each topic's partitions keep their records. Only Tarn tells, and only to a client
// that may describe the topic's configs.
func (s *session) storage(ctx context.Context, topics ...string) (map[string]tierstate.Report, error) {
	configs, err := s.namedConfigs(ctx, []string{settings.PartitionStorageKey}, topics...)
	if err != nil {
		return nil, err
	}
	reports := map[string]tierstate.Report{}
	for topic, byKey := range configs {
		config := byKey[settings.PartitionStorageKey]
		reports[topic], err = tierstate.Parse(config.MaybeValue())
		if err != nil {
			return nil, err
		}
	}
	return reports, nil
}
