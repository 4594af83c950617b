package settings

import (
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Groups of the consumer protocol.
var (
	GroupConsumerSessionTimeout = define(groupsSection, "group.consumer.session.timeout.ms", millis(intFrom(1)), "45000",
		"How long a member of the consumer protocol may be silent. A group may set its own `consumer.session.timeout.ms`.")
	GroupConsumerMinSessionTimeout = define(groupsSection, "group.consumer.min.session.timeout.ms", millis(intFrom(1)), "45000",
		"The least that the broker's or a group's session timeout may be.")
	GroupConsumerMaxSessionTimeout = define(groupsSection, "group.consumer.max.session.timeout.ms", millis(intFrom(1)), "60000",
		"The most that the broker's or a group's session timeout may be.")
	GroupConsumerHeartbeatInterval = define(groupsSection, "group.consumer.heartbeat.interval.ms", millis(intFrom(1)), "5000",
		"How often members of the consumer protocol send heartbeats. A group may set its own `consumer.heartbeat.interval.ms`.")
	GroupConsumerMinHeartbeatInterval = define(groupsSection, "group.consumer.min.heartbeat.interval.ms", millis(intFrom(1)), "5000",
		"The least that the broker's or a group's heartbeat interval may be.")
	GroupConsumerMaxHeartbeatInterval = define(groupsSection, "group.consumer.max.heartbeat.interval.ms", millis(intFrom(1)), "15000",
		"The most that the broker's or a group's heartbeat interval may be.")
	GroupConsumerAssignmentInterval = define(groupsSection, "group.consumer.assignment.interval.ms", millis(intFrom(0)), "1000",
		"The least time between two assignments of a group. A group may set its own `consumer.assignment.interval.ms`.", dynamic)
	GroupConsumerMinAssignmentInterval = define(groupsSection, "group.consumer.min.assignment.interval.ms", millis(intFrom(0)), "0",
		"The least that the broker's or a group's assignment interval may be.")
	GroupConsumerMaxAssignmentInterval = define(groupsSection, "group.consumer.max.assignment.interval.ms", millis(intFrom(0)), "15000",
		"The most that the broker's or a group's assignment interval may be.")
	GroupConsumerMaxSize = define(groupsSection, "group.consumer.max.size", intFrom(1), "2147483647",
		"The most members in one group of the consumer protocol. Unset, it is 20,000.")
	GroupConsumerAssignors = define(groupsSection, "group.consumer.assignors", assignors, "uniform,range",
		"The assignors that members may ask for. The first is the default.")
	GroupConsumerMigrationPolicy = define(groupsSection, "group.consumer.migration.policy", migrationPolicy, "bidirectional",
		"In which directions a group that has members may [change protocol](../how-it-works/groups.md#moving-a-live-group).")
)

// assignors also takes the names of the Java classes, which Kafka 4.0 needed.
var assignors = format[[]string]{kmsg.ConfigTypeList, "any of uniform, range", func(text string) (names []string, err error) {
	const classes = "org.apache.kafka.coordinator.group.assignor."
	known := map[string]string{"uniform": "uniform", "range": "range", classes + "UniformAssignor": "uniform", classes + "RangeAssignor": "range"}
	for _, item := range splitList(text) {
		names = append(names, known[item])
	}
	if len(names) == 0 || slices.Contains(names, "") {
		return nil, errors.New("must list uniform, range or both: Tarn runs no Java assignors")
	}
	return names, nil
}}

// MigrationPolicy says which changes of protocol a group with members may make.
type MigrationPolicy struct{ Upgrade, Downgrade bool }

var migrationPolicy = func() format[MigrationPolicy] {
	names := oneOf("bidirectional", "upgrade", "downgrade", "disabled")
	return format[MigrationPolicy]{names.kind, names.accepts, func(text string) (MigrationPolicy, error) {
		name, err := names.parse(strings.ToLower(text))
		return MigrationPolicy{name == "bidirectional" || name == "upgrade", name == "bidirectional" || name == "downgrade"}, err
	}}
}()
