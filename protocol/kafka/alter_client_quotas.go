package kafka

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(changing(alterClientQuotas), versions{0, 1}, onCluster(acl.AlterConfigs, refuseThroughout))
}

// The types of entity that quotas are given to.
const (
	userEntity     = "user"
	clientIDEntity = "client-id"
	ipEntity       = "ip"
)

// maxEntityNameBytes is well within what a connection's read buffer shows of a client id.
const maxEntityNameBytes = 4096

func alterClientQuotas(c *call, request *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrAlterClientQuotasResponse()
	for entry, repeated := range eachOnce(request.Entries, entityKey) {
		record, err := quotaRecordOf(entry)
		err = cmp.Or(repeated, err)
		if err == nil {
			err = c.system.View().Require(record.Needs(), "this quota")
		}
		if err == nil && request.ValidateOnly {
			err = c.system.View().Cluster().CheckRoom(record)
		} else if err == nil {
			_, err = c.system.Propose(ctx, record)
		}
		answer := kmsg.AlterClientQuotasResponseEntry{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
		for _, part := range entry.Entity {
			answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		response.Entries = append(response.Entries, answer)
	}
	return response
}

// entityKey is the same for entries that name one entity, in whichever order.
func entityKey(entry kmsg.AlterClientQuotasRequestEntry) string {
	parts := make([]string, len(entry.Entity))
	for i, part := range entry.Entity {
		if parts[i] = strconv.Quote(part.Type); part.Name != nil {
			parts[i] += strconv.Quote(*part.Name)
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

func quotaRecordOf(entry kmsg.AlterClientQuotasRequestEntry) (*metadata.AlterClientQuota, error) {
	record := &metadata.AlterClientQuota{Set: metadata.ClientQuota{Values: map[string]float64{}}}
	for _, part := range entry.Entity {
		half := map[string]*quota.Match{userEntity: &record.Set.User, clientIDEntity: &record.Set.ClientID, ipEntity: &record.Set.IP}[part.Type]
		switch {
		case half == nil:
			return nil, refusal.New(kerr.InvalidRequest, "Tarn has quotas for a user, a client-id and an ip, but not for %.100q", part.Type)
		case *half != quota.Unmatched:
			return nil, refusal.New(kerr.InvalidRequest, "the entity has more than one %s", part.Type)
		case part.Name == nil:
			*half = quota.Default
		case *part.Name == "":
			return nil, refusal.New(kerr.InvalidRequest, "the %s is empty: a null name stands for the default", part.Type)
		case len(*part.Name) > maxEntityNameBytes:
			return nil, refusal.New(kerr.InvalidRequest, "the %s is longer than %d bytes", part.Type, maxEntityNameBytes)
		default:
			*half = quota.Named(*part.Name)
		}
	}
	for op, err := range eachOnce(entry.Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string { return op.Key }) {
		switch {
		case err != nil:
			return nil, refusal.New(kerr.InvalidRequest, "%.100q is changed twice in one request", op.Key)
		case !op.Remove:
			record.Set.Values[op.Key] = op.Value
		case slices.Contains(record.Set.Keys(), op.Key):
			record.Remove = append(record.Remove, op.Key)
		}
	}
	return record, record.Check()
}
