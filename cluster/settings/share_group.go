package settings

import (
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ShareGroup is the configs in force for one share group.
type ShareGroup struct {
	Group
	LockDuration   time.Duration
	DeliveryLimit  int32
	MaxRecordLocks int32
	ReadCommitted  bool
	MayRenew       bool
	Reset          OffsetReset
}

// OffsetReset says where a share group begins in a partition that it has not read. The zero value is the end.
type OffsetReset struct {
	Earliest bool
	// ByAge asks for the first record that is no older than Age.
	ByAge bool
	Age   time.Duration
}

var (
	shareAssignmentInterval = groupKey{GroupShareAssignmentInterval, GroupShareMinAssignmentInterval, GroupShareMaxAssignmentInterval}
	shareHeartbeatInterval  = groupKey{GroupShareHeartbeatInterval, GroupShareMinHeartbeatInterval, GroupShareMaxHeartbeatInterval}
	shareSessionTimeout     = groupKey{GroupShareSessionTimeout, GroupShareMinSessionTimeout, GroupShareMaxSessionTimeout}
	shareLockDuration       = groupKey{GroupShareRecordLockDuration, GroupShareMinRecordLockDuration, GroupShareMaxRecordLockDuration}

	shareDeliveryLimit = boundedKey[int32]{GroupShareDeliveryCountLimit, GroupShareMinDeliveryCountLimit, GroupShareMaxDeliveryCountLimit}
	shareRecordLocks   = boundedKey[int32]{GroupSharePartitionMaxRecordLocks, GroupShareMinPartitionMaxRecordLocks, GroupShareMaxPartitionMaxRecordLocks}

	shareOffsetReset = defineForGroups("share.auto.offset.reset", offsetReset, "latest",
		"Where the group begins in a partition that it has not read: `earliest`, `latest`, or by age, as in `by_duration:PT1H`.")
	shareIsolationLevel = defineForGroups("share.isolation.level", oneOf("read_committed", "read_uncommitted"), "read_uncommitted",
		"Whether the group is given the records of open and aborted transactions.")
	shareRenewal = defineForGroups("share.renew.acknowledge.enable", boolean, "true",
		"Whether a consumer may renew its lock on a record.")

	shareGroupKeys = []groupConfig{
		shareAssignmentInterval, shareOffsetReset, shareDeliveryLimit, shareHeartbeatInterval, shareIsolationLevel,
		shareRecordLocks, shareLockDuration, shareRenewal, shareSessionTimeout,
	}
)

// ShareGroup resolves the configs of a share group that has these overrides.
func (v *Values) ShareGroup(overrides map[string]string) ShareGroup {
	return ShareGroup{
		Group: Group{
			SessionTimeout:     shareSessionTimeout.of(v, overrides),
			HeartbeatInterval:  shareHeartbeatInterval.of(v, overrides),
			AssignmentInterval: shareAssignmentInterval.of(v, overrides),
		},
		LockDuration:   shareLockDuration.of(v, overrides),
		DeliveryLimit:  shareDeliveryLimit.of(v, overrides),
		MaxRecordLocks: shareRecordLocks.of(v, overrides),
		ReadCommitted:  shareIsolationLevel.of(overrides) == "read_committed",
		MayRenew:       shareRenewal.of(overrides),
		Reset:          shareOffsetReset.of(overrides),
	}
}

var offsetReset = format[OffsetReset]{kmsg.ConfigTypeString, "", func(text string) (OffsetReset, error) {
	if text == "earliest" || text == "latest" {
		return OffsetReset{Earliest: text == "earliest"}, nil
	}
	written, byAge := strings.CutPrefix(text, "by_duration:")
	age, err := isoDuration.parse(written)
	if !byAge || err != nil {
		return OffsetReset{}, errors.New("must be earliest, latest, or by_duration: and an ISO 8601 duration such as P1DT12H")
	}
	return OffsetReset{ByAge: true, Age: age}, nil
}}
