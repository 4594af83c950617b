package settings

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// Group is the configs in force for one group.
type Group struct {
	SessionTimeout, HeartbeatInterval, AssignmentInterval time.Duration
}

var (
	groupAssignmentInterval = groupKey{GroupConsumerAssignmentInterval, GroupConsumerMinAssignmentInterval, GroupConsumerMaxAssignmentInterval}
	groupHeartbeatInterval  = groupKey{GroupConsumerHeartbeatInterval, GroupConsumerMinHeartbeatInterval, GroupConsumerMaxHeartbeatInterval}
	groupSessionTimeout     = groupKey{GroupConsumerSessionTimeout, GroupConsumerMinSessionTimeout, GroupConsumerMaxSessionTimeout}

	// groupKeys has the configs of every kind of group, sorted by name.
	groupKeys = slices.Concat(
		[]groupConfig{groupAssignmentInterval, groupHeartbeatInterval, groupSessionTimeout},
		shareGroupKeys,
		streamsGroupKeys,
	)
)

// Group resolves the configs of a group that has these overrides.
func (v *Values) Group(overrides map[string]string) Group {
	return Group{groupSessionTimeout.of(v, overrides), groupHeartbeatInterval.of(v, overrides), groupAssignmentInterval.of(v, overrides)}
}

// checkGroup checks the values that a group with these overrides would have. With none, it checks
// the broker's own.
func (v *Values) checkGroup(overrides map[string]string) error {
	var faults []error
	for _, key := range groupKeys {
		faults = append(faults, key.checkBounds(v, overrides))
	}
	faults = append(faults, v.checkHeartbeat(groupHeartbeatInterval, groupSessionTimeout, overrides))
	faults = append(faults, v.checkHeartbeat(shareHeartbeatInterval, shareSessionTimeout, overrides))
	faults = append(faults, v.checkHeartbeat(streamsHeartbeatInterval, streamsSessionTimeout, overrides))
	return errors.Join(faults...)
}

// checkHeartbeat checks that a group's members would send heartbeats before their sessions end.
func (v *Values) checkHeartbeat(interval, timeout groupKey, overrides map[string]string) error {
	heartbeat, heartbeatKey := interval.given(v, overrides)
	session, sessionKey := timeout.given(v, overrides)
	if heartbeat >= session {
		return fmt.Errorf("%s is %d, but must be less than %s (%d)", heartbeatKey, heartbeat.Milliseconds(), sessionKey, session.Milliseconds())
	}
	return nil
}

// EditGroup is EditTopic for a group's configs.
func (v *Values) EditGroup(current map[string]string, changes []Change) (map[string]string, error) {
	edited, err := edit(current, changes, func(string) (string, bool) { return "", false })
	if err != nil {
		return nil, err
	}
	var names []string
	for _, key := range groupKeys {
		names = append(names, key.name())
	}
	for _, name := range sortedKeys(edited) {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, refusal.New(kerr.InvalidConfig, "%s is not a group config that Tarn has%s", quote(name), suggest(name, names))
		}
		if err := errors.Join(checkLength(name, edited[name]), groupKeys[i].checkText(edited[name])); err != nil {
			return nil, refusal.New(kerr.InvalidConfig, "%v", err)
		}
	}
	if err := v.checkGroup(edited); err != nil {
		return nil, refusal.New(kerr.InvalidConfig, "%v", err)
	}
	return edited, nil
}

// DescribeGroup describes every group key, sorted by name, for a group with these overrides.
func (v *Values) DescribeGroup(overrides map[string]string) (descriptions []Description) {
	for _, key := range groupKeys {
		descriptions = append(descriptions, key.describe(v, overrides))
	}
	return descriptions
}
