package settings

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const sharesSection = "Share groups"

// Share groups (KIP-932).
var (
	GroupShareRecordLockDuration = define(sharesSection, "group.share.record.lock.duration.ms", millis(intBetween(1000, 3600000)), "30000",
		"How long a consumer holds a record before it goes to another. A group may set its own `share.record.lock.duration.ms`.")
	GroupShareMinRecordLockDuration = define(sharesSection, "group.share.min.record.lock.duration.ms", millis(intBetween(1000, 30000)), "15000",
		"The least that the broker's or a group's lock duration may be.")
	GroupShareMaxRecordLockDuration = define(sharesSection, "group.share.max.record.lock.duration.ms", millis(intBetween(30000, 3600000)), "60000",
		"The most that the broker's or a group's lock duration may be.")
	GroupShareDeliveryCountLimit = define(sharesSection, "group.share.delivery.count.limit", intBetween(2, 10), "5",
		"How often a record is delivered before it is given up. A group may set its own `share.delivery.count.limit`.")
	GroupShareMinDeliveryCountLimit = define(sharesSection, "group.share.min.delivery.count.limit", intBetween(2, 5), "2",
		"The least that the broker's or a group's delivery limit may be.")
	GroupShareMaxDeliveryCountLimit = define(sharesSection, "group.share.max.delivery.count.limit", intBetween(5, 25), "10",
		"The most that the broker's or a group's delivery limit may be.")
	GroupSharePartitionMaxRecordLocks = define(sharesSection, "group.share.partition.max.record.locks", intBetween(100, 10000), "2000",
		"How many offsets past its oldest unfinished record a group may be given in one partition. A group may set its own `share.partition.max.record.locks`.")
	GroupShareMinPartitionMaxRecordLocks = define(sharesSection, "group.share.min.partition.max.record.locks", intBetween(100, 2000), "100",
		"The least that the broker's or a group's limit of locks may be.")
	GroupShareMaxPartitionMaxRecordLocks = define(sharesSection, "group.share.max.partition.max.record.locks", intBetween(2000, 10000), "4000",
		"The most that the broker's or a group's limit of locks may be.")

	GroupShareSessionTimeout = define(sharesSection, "group.share.session.timeout.ms", millis(intFrom(1)), "45000",
		"How long a member of a share group may be silent. A group may set its own `share.session.timeout.ms`.")
	GroupShareMinSessionTimeout = define(sharesSection, "group.share.min.session.timeout.ms", millis(intFrom(1)), "45000",
		"The least that the broker's or a group's session timeout may be.")
	GroupShareMaxSessionTimeout = define(sharesSection, "group.share.max.session.timeout.ms", millis(intFrom(1)), "60000",
		"The most that the broker's or a group's session timeout may be.")
	GroupShareHeartbeatInterval = define(sharesSection, "group.share.heartbeat.interval.ms", millis(intFrom(1)), "5000",
		"How often members of a share group send heartbeats. A group may set its own `share.heartbeat.interval.ms`.")
	GroupShareMinHeartbeatInterval = define(sharesSection, "group.share.min.heartbeat.interval.ms", millis(intFrom(1)), "5000",
		"The least that the broker's or a group's heartbeat interval may be.")
	GroupShareMaxHeartbeatInterval = define(sharesSection, "group.share.max.heartbeat.interval.ms", millis(intFrom(1)), "15000",
		"The most that the broker's or a group's heartbeat interval may be.")
	GroupShareAssignmentInterval = define(sharesSection, "group.share.assignment.interval.ms", millis(intFrom(0)), "1000",
		"The least time between two assignments of a share group. A group may set its own `share.assignment.interval.ms`.", dynamic)
	GroupShareMinAssignmentInterval = define(sharesSection, "group.share.min.assignment.interval.ms", millis(intFrom(0)), "0",
		"The least that the broker's or a group's assignment interval may be.")
	GroupShareMaxAssignmentInterval = define(sharesSection, "group.share.max.assignment.interval.ms", millis(intFrom(0)), "15000",
		"The most that the broker's or a group's assignment interval may be.")
	GroupShareMaxSize = define(sharesSection, "group.share.max.size", intBetween(1, 1000), "200",
		"The most members in one share group.")
	GroupShareAssignors = define(sharesSection, "group.share.assignors", shareAssignors, "simple",
		"The assignor of share groups.")
	GroupShareMaxShareSessions = define(sharesSection, "group.share.max.share.sessions", intFrom(1), "2000",
		"The most share consumers that fetch from one broker.")

	ShareStateNumPartitions = define(sharesSection, "share.coordinator.state.topic.num.partitions", intFrom(1), "50",
		"The partitions of `__share_group_state`, when it is created.")
	ShareStateReplicationFactor = define(sharesSection, "share.coordinator.state.topic.replication.factor", shortFrom(1), "3",
		"The replicas of `__share_group_state`. Unset in `tarn dev`, or where the sole voter is also a broker, it is the number of brokers, up to 3.")
	ShareStateMinISR = define(sharesSection, "share.coordinator.state.topic.min.isr", shortFrom(1), "2",
		"The `min.insync.replicas` of `__share_group_state`. As for any topic, it is capped at the number of replicas.")
	ShareStateSegmentBytes = define(sharesSection, "share.coordinator.state.topic.segment.bytes", intFrom(minSegmentBytes), "104857600",
		"The `segment.bytes` of `__share_group_state`.")
	ShareCoordinatorWriteTimeout = define(sharesSection, "share.coordinator.write.timeout.ms", millis(intFrom(1)), "5000",
		"How long a write to `__share_group_state` waits for its replicas.")
)

// shareAssignors also takes the name of the Java class.
var shareAssignors = format[[]string]{kmsg.ConfigTypeList, "simple", func(text string) ([]string, error) {
	if !slices.Contains([]string{"simple", "org.apache.kafka.coordinator.group.assignor.SimpleAssignor"}, text) {
		return nil, errors.New("must be simple: Tarn runs no Java assignors")
	}
	return []string{"simple"}, nil
}}
