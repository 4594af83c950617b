package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

var (
	entityTypes = []string{"user", "client-id", "ip"}
	quotaKeys   = []string{
		metadata.ProducerByteRate, metadata.ConsumerByteRate, metadata.RequestPercentage, metadata.ControllerMutationRate,
		metadata.ConnectionCreationRate,
	}
)

func newQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "quota",
		Aliases: []string{"quotas"},
		Short:   "List, set and delete the quotas of users, client ids and addresses",
		Example: "  tarn quota set --user alice producer_byte_rate=10MB\n  tarn quota list",
	}
	needSubcommand(cmd, "list, set or delete")
	t := newTarget(cmd)
	list := &cobra.Command{Use: "list", Short: "List the quotas", Example: "  tarn quota list --json", Args: cobra.NoArgs}
	t.reporting(list, func(ctx context.Context, s *session, _ []string) (report, error) { return s.quotas(ctx) })
	cmd.AddCommand(list, newQuotaSetCommand(t), newQuotaDeleteCommand(t))
	return cmd
}

// quotaEntity is whom quotas are for. It has a name, or nil for the default, by type.
type quotaEntity map[string]*string

func (e quotaEntity) String() string {
	var parts []string
	for _, kind := range entityTypes {
		if name, has := e[kind]; name != nil {
			parts = append(parts, kind+" "+printable(*name))
		} else if has {
			parts = append(parts, "default "+kind)
		}
	}
	return strings.Join(parts, ", ")
}

// newEntityFlags returns the function that reads them.
func newEntityFlags(t *target, cmd *cobra.Command) func() (quotaEntity, error) {
	names, defaults := map[string]*string{}, map[string]*bool{}
	for _, kind := range entityTypes {
		names[kind] = cmd.Flags().String(kind, "", "for the "+kind+" of this `name`")
		defaults[kind] = cmd.Flags().Bool("default-"+kind, false, "for each "+kind+" that has no quota of its own")
		cmd.MarkFlagsMutuallyExclusive(kind, "default-"+kind)
	}
	t.completingFlag(cmd, "user", userNames)
	return func() (quotaEntity, error) {
		entity := quotaEntity{}
		for _, kind := range entityTypes {
			switch {
			case *names[kind] == anyName:
				return nil, fmt.Errorf("* is no wildcard in quotas: use --default-%s", kind)
			case cmd.Flags().Changed(kind):
				entity[kind] = names[kind]
			case *defaults[kind]:
				entity[kind] = nil
			}
		}
		if len(entity) == 0 {
			return nil, errors.New("say for whom: --user, --client-id or --ip, or one of the --default flags")
		}
		return entity, nil
	}
}

func newQuotaSetCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "set KEY=VALUE...", Short: "Set quotas", ValidArgs: quotaKeys,
		Long: "Set quotas. The keys are " + strings.Join(quotaKeys, ", ") + ". A byte rate may have a unit.",
		Example: `  tarn quota set --client-id backfill producer_byte_rate=1MB consumer_byte_rate=5MiB
  tarn quota set --default-ip connection_creation_rate=20`,
	}
	entityOf := newEntityFlags(t, cmd)
	t.reporting(cmd, func(ctx context.Context, s *session, args []string) (report, error) {
		entity, err := entityOf()
		if len(args) == 0 {
			err = cmp.Or(err, fmt.Errorf("give a quota to set: %s", cmd.UseLine()))
		}
		var operations []kadm.AlterClientQuotaOp
		for _, pair := range args {
			operation, fault := parseQuota(pair)
			operations, err = append(operations, operation), cmp.Or(err, fault)
		}
		if err != nil {
			return nil, err
		}
		return done{"Set", "quotas of", entity.String()}, s.alterQuotas(ctx, entity, operations)
	})
	return cmd
}

func parseQuota(pair string) (operation kadm.AlterClientQuotaOp, err error) {
	key, text, _ := strings.Cut(pair, "=")
	operation.Key = key
	operation.Value, err = strconv.ParseFloat(text, 64)
	if err != nil && strings.HasSuffix(key, "_byte_rate") && !strings.Contains(text, ",") { // It could be a decimal comma.
		var bytes uint64
		bytes, err = humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
		operation.Value = float64(bytes)
	}
	if err != nil {
		return operation, fmt.Errorf("a quota is a key and a number, as in producer_byte_rate=10MB; not %q", pair)
	}
	return operation, nil
}

func newQuotaDeleteCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete [KEY...]", Short: "Delete some quotas of a user, a client id or an address, or all", ValidArgs: quotaKeys,
		Example: "  tarn quota delete --client-id backfill\n  tarn quota delete --user alice producer_byte_rate",
	}
	entityOf := newEntityFlags(t, cmd)
	t.reporting(cmd, func(ctx context.Context, s *session, keys []string) (report, error) {
		entity, err := entityOf()
		if err != nil {
			return nil, err
		}
		all, err := s.quotas(ctx)
		at := slices.IndexFunc(all, func(q listedQuota) bool { return reflect.DeepEqual(q.Entity, entity) })
		if at < 0 {
			return nil, cmp.Or(err, fmt.Errorf("there is no quota for %s", entity))
		}
		if len(keys) == 0 {
			keys = slices.Sorted(maps.Keys(all[at].Values))
		}
		var operations []kadm.AlterClientQuotaOp
		for _, key := range keys {
			if _, set := all[at].Values[key]; !set {
				return nil, fmt.Errorf("there is no quota %q for %s", key, entity)
			}
			operations = append(operations, kadm.AlterClientQuotaOp{Key: key, Remove: true})
		}
		return done{"Deleted", "quotas of", entity.String()}, s.alterQuotas(ctx, entity, operations)
	})
	return cmd
}

func (s *session) alterQuotas(ctx context.Context, entity quotaEntity, operations []kadm.AlterClientQuotaOp) error {
	entry := kadm.AlterClientQuotaEntry{Ops: operations}
	for kind, name := range entity {
		entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: kind, Name: name})
	}
	altered, err := s.admin().AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
	for _, answer := range altered {
		err = cmp.Or(err, refused(answer.Err, answer.ErrMessage))
	}
	return err
}

type listedQuota struct {
	Entity quotaEntity        `json:"entity"`
	Values map[string]float64 `json:"quotas"`
}

type quotaList []listedQuota

func (l quotaList) print(w io.Writer) {
	row(w, "FOR", "QUOTA", "VALUE")
	for _, q := range l {
		for _, key := range slices.Sorted(maps.Keys(q.Values)) {
			row(w, q.Entity, key, strconv.FormatFloat(q.Values[key], 'f', -1, 64))
		}
	}
}

func (s *session) quotas(ctx context.Context) (quotaList, error) {
	listed := quotaList{}
	// Some brokers leave the addresses out of a listing without a filter.
	for _, filter := range [][]kadm.DescribeClientQuotaComponent{nil, {{Type: "ip", MatchType: kmsg.QuotasMatchTypeAny}}} {
		described, err := s.admin().DescribeClientQuotas(ctx, false, filter)
		if err != nil {
			return nil, fmt.Errorf("list the quotas: %w", err)
		}
		for _, each := range described {
			q := listedQuota{Entity: quotaEntity{}, Values: map[string]float64{}}
			for _, part := range each.Entity {
				q.Entity[part.Type] = part.Name
			}
			for _, value := range each.Values {
				q.Values[value.Key] = value.Value
			}
			if _, ofAddress := q.Entity["ip"]; ofAddress == (filter != nil) {
				listed = append(listed, q)
			}
		}
	}
	slices.SortFunc(listed, func(a, b listedQuota) int { return cmp.Compare(a.Entity.String(), b.Entity.String()) })
	return listed, nil
}
