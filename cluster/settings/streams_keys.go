package settings

import (
	"fmt"
	"time"
)

// Groups of the streams protocol.
var (
	GroupStreamsSessionTimeout = define(groupsSection, "group.streams.session.timeout.ms", millis(intFrom(1)), "45000",
		"How long a member of a [streams group](../how-it-works/groups.md#the-streams-protocol) may be silent. "+
			"A group may set its own `streams.session.timeout.ms`.")
	GroupStreamsMinSessionTimeout = define(groupsSection, "group.streams.min.session.timeout.ms", millis(intFrom(1)), "45000",
		"The least that the broker's or a streams group's session timeout may be.")
	GroupStreamsMaxSessionTimeout = define(groupsSection, "group.streams.max.session.timeout.ms", millis(intFrom(1)), "60000",
		"The most that the broker's or a streams group's session timeout may be.")
	GroupStreamsHeartbeatInterval = define(groupsSection, "group.streams.heartbeat.interval.ms", millis(intFrom(1)), "5000",
		"How often members of a streams group send heartbeats. A group may set its own `streams.heartbeat.interval.ms`.")
	GroupStreamsMinHeartbeatInterval = define(groupsSection, "group.streams.min.heartbeat.interval.ms", millis(intFrom(1)), "5000",
		"The least that the broker's or a streams group's heartbeat interval may be.")
	GroupStreamsMaxHeartbeatInterval = define(groupsSection, "group.streams.max.heartbeat.interval.ms", millis(intFrom(1)), "15000",
		"The most that the broker's or a streams group's heartbeat interval may be.")
	GroupStreamsAssignmentInterval = define(groupsSection, "group.streams.assignment.interval.ms", millis(intFrom(0)), "1000",
		"The least time between two assignments of a streams group. A group may set its own `streams.assignment.interval.ms`.", dynamic)
	GroupStreamsMinAssignmentInterval = define(groupsSection, "group.streams.min.assignment.interval.ms", millis(intFrom(0)), "0",
		"The least that the broker's or a streams group's assignment interval may be.")
	GroupStreamsMaxAssignmentInterval = define(groupsSection, "group.streams.max.assignment.interval.ms", millis(intFrom(0)), "15000",
		"The most that the broker's or a streams group's assignment interval may be.")
	GroupStreamsInitialRebalanceDelay = define(groupsSection, "group.streams.initial.rebalance.delay.ms", millis(intFrom(0)), "3000",
		"How long a streams group that was empty waits for more members before it assigns tasks. "+
			"A group may set its own `streams.initial.rebalance.delay.ms`.")
	GroupStreamsStandbyReplicas = define(groupsSection, "group.streams.num.standby.replicas", intFrom(0), "0",
		"How many standbys each stateful task has. A group may set its own `streams.num.standby.replicas`.")
	GroupStreamsMaxStandbyReplicas = define(groupsSection, "group.streams.max.standby.replicas", intFrom(0), "2",
		"The most that the broker's or a streams group's number of standbys may be.")
	GroupStreamsMaxSize = define(groupsSection, "group.streams.max.size", intFrom(1), "2147483647",
		"The most members in one streams group. Unset, it is 20,000.")
)

var (
	streamsAssignmentInterval = groupKey{GroupStreamsAssignmentInterval, GroupStreamsMinAssignmentInterval, GroupStreamsMaxAssignmentInterval}
	streamsHeartbeatInterval  = groupKey{GroupStreamsHeartbeatInterval, GroupStreamsMinHeartbeatInterval, GroupStreamsMaxHeartbeatInterval}
	streamsSessionTimeout     = groupKey{GroupStreamsSessionTimeout, GroupStreamsMinSessionTimeout, GroupStreamsMaxSessionTimeout}
	streamsInitialDelay       = cappedKey[time.Duration]{groupKey{inherited: GroupStreamsInitialRebalanceDelay}}
	streamsStandbys           = cappedKey[int32]{boundedKey[int32]{inherited: GroupStreamsStandbyReplicas, most: GroupStreamsMaxStandbyReplicas}}

	streamsGroupKeys = []groupConfig{
		streamsAssignmentInterval, streamsHeartbeatInterval, streamsInitialDelay, streamsStandbys, streamsSessionTimeout,
	}
)

// StreamsGroup is the configs in force for one streams group.
type StreamsGroup struct {
	Group
	InitialDelay time.Duration
	Standbys     int32
}

// StreamsGroup resolves the configs of a streams group that has these overrides.
func (v *Values) StreamsGroup(overrides map[string]string) StreamsGroup {
	return StreamsGroup{
		Group: Group{
			SessionTimeout:     streamsSessionTimeout.of(v, overrides),
			HeartbeatInterval:  streamsHeartbeatInterval.of(v, overrides),
			AssignmentInterval: streamsAssignmentInterval.of(v, overrides),
		},
		InitialDelay: streamsInitialDelay.of(v, overrides),
		Standbys:     streamsStandbys.of(v, overrides),
	}
}

// cappedKey is a boundedKey that has no key for its least value, and perhaps none for its greatest.
type cappedKey[T time.Duration | int32] struct{ boundedKey[T] }

func (k cappedKey[T]) of(v *Values, overrides map[string]string) T {
	value, _ := k.given(v, overrides)
	if k.most == nil {
		return value
	}
	return min(value, k.most.Of(v))
}

func (k cappedKey[T]) checkBounds(v *Values, overrides map[string]string) error {
	value, from := k.given(v, overrides)
	if inherits := from != k.name() && overrides != nil; inherits || value == k.of(v, overrides) {
		return nil
	}
	return fmt.Errorf("%s is %d, but must be at most %s (%d)", from, asWritten(value), k.most.Name(), asWritten(k.most.Of(v)))
}
