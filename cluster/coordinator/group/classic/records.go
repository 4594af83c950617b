package classic

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

const valueVersion = 3

var recordKey = group.RecordKey{Type: group.ClassicRecordType}

// Generation is a classic group at one moment, as its record holds it.
type Generation struct {
	Number       int32
	ProtocolType string
	Protocol     string
	// Leader is a member id. A group that is resumed with members and no leader rebalances.
	Leader  *string
	Members []Member
	Since   time.Time
}

// Generation returns the current generation, which need not have settled.
func (g *Membership) Generation() Generation {
	current := Generation{Number: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol, Since: g.emptySince}
	if g.leader != nil {
		current.Leader, current.Since = &g.leader.MemberID, g.host.Now()
	}
	for _, member := range g.members {
		current.Members = append(current.Members, member.Member)
	}
	return current
}

// save writes the current generation, for resume to read back.
func (g *Membership) save(done func(error)) {
	g.host.Write([]journal.Record{g.Generation().Record(g.host.ID)}, done)
}

// Record encodes the generation. Of each member's protocols it keeps only the generation's.
func (g Generation) Record(groupID string) journal.Record {
	value := kmsg.GroupMetadataValue{
		Version:               valueVersion,
		ProtocolType:          g.ProtocolType,
		Generation:            g.Number,
		Leader:                g.Leader,
		CurrentStateTimestamp: g.Since.UnixMilli(),
	}
	for _, member := range g.Members {
		value.Protocol = &g.Protocol // An empty group has none.
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID:               member.MemberID,
			InstanceID:             member.InstanceID,
			ClientID:               member.ClientID,
			ClientHost:             member.ClientHost,
			RebalanceTimeoutMillis: int32(member.RebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(member.SessionTimeout.Milliseconds()),
			Subscription:           member.metadata(g.Protocol),
			Assignment:             member.Assignment,
		})
	}
	record := group.ClassicTombstone(groupID)
	record.Value = value.AppendTo(nil)
	return record
}

func check(r journal.Record) (string, group.RecordKey, error) {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(r.Key); err != nil {
		return "", recordKey, fmt.Errorf("decode a group's key: %w", err)
	}
	if r.Value != nil {
		if err := group.DecodeValue(r.Value, new(kmsg.GroupMetadataValue).ReadFrom); err != nil {
			return "", recordKey, fmt.Errorf("decode group %q: %w", key.Group, err)
		}
	}
	return key.Group, recordKey, nil
}

// resume makes the last settled generation the current one. A group that has none is empty.
func resume(host *group.Group) group.Membership {
	g := newMembership(host)
	stored := host.Stored(recordKey)
	if stored == nil {
		return g
	}
	var settled kmsg.GroupMetadataValue
	if err := settled.ReadFrom(stored); err != nil {
		panic(fmt.Sprintf("group: cannot read a record a second time: %v", err))
	}
	g.generation, g.protocolType = settled.Generation, settled.ProtocolType
	if len(settled.Members) == 0 || settled.Protocol == nil {
		if settled.CurrentStateTimestamp >= 0 {
			g.emptySince = time.UnixMilli(settled.CurrentStateTimestamp)
		}
		return g
	}
	g.state, g.protocol = group.Stable, *settled.Protocol
	for _, stored := range settled.Members {
		member := &member{Member: Member{
			Identity:         group.Identity{MemberID: stored.MemberID, InstanceID: stored.InstanceID},
			ClientID:         stored.ClientID,
			ClientHost:       stored.ClientHost,
			SessionTimeout:   time.Duration(stored.SessionTimeoutMillis) * time.Millisecond,
			RebalanceTimeout: time.Duration(stored.RebalanceTimeoutMillis) * time.Millisecond,
			Assignment:       stored.Assignment,
		}}
		if settled.Version == 0 {
			member.RebalanceTimeout = member.SessionTimeout
		}
		g.add(member, []group.Protocol{{Name: g.protocol, Metadata: stored.Subscription}})
		g.renewSession(member)
		if settled.Leader != nil && *settled.Leader == member.MemberID {
			g.leader = member
		}
	}
	if len(g.members) > host.Config().MaxGroupSize || settled.Leader == nil {
		g.rebalance()
	}
	return g
}
