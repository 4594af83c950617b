package settings

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
	"github.com/tarnlog/tarn/storage/retention"
)

// The topic keys of tiered storage, as Kafka names them.
const (
	TieredKey          = "remote.storage.enable"
	CopyDisabledKey    = "remote.log.copy.disable"
	DeleteOnDisableKey = "remote.log.delete.on.disable"

	localMsKey, localBytesKey = "local.retention.ms", "local.retention.bytes"
)

// likeRetention is the value of a local limit that stands for the topic's own retention.
const likeRetention = -2

// Tier is a topic's settings for tiered storage.
type Tier struct {
	Enable bool
	// LocalMs and LocalBytes are as configured. LocalRetention resolves them.
	LocalMs, LocalBytes           int64
	CopyDisabled, DeleteOnDisable bool
}

var tierKeys = []*topicKey{
	topic(TieredKey, boolean, "false",
		"Whether a classic topic is [tiered](../guides/tiered-topics.md): its records are uploaded to the bucket, and the brokers keep only the latest.",
		func(t *Topic, on bool) { t.Tier.Enable = on }),
	topic(localMsKey, longFrom(likeRetention), "-2",
		"The age at which a tiered topic's uploaded records leave the brokers' disks. -1 means no limit, and -2 means `retention.ms`.",
		func(t *Topic, ms int64) { t.Tier.LocalMs = ms }).inherits("log.local.retention.ms"),
	topic(localBytesKey, longFrom(likeRetention), "-2",
		"The size of a tiered replica above which its uploaded records leave the disk. -1 means no limit, and -2 means `retention.bytes`.",
		func(t *Topic, bytes int64) { t.Tier.LocalBytes = bytes }).inherits("log.local.retention.bytes"),
	topic(CopyDisabledKey, boolean, "false",
		"Whether a tiered topic stops uploading. What the bucket has stays readable until retention deletes it.",
		func(t *Topic, on bool) { t.Tier.CopyDisabled = on }),
	topic(DeleteOnDisableKey, boolean, "false",
		"Whether `remote.storage.enable` may be turned off, which deletes the records that only the bucket has.",
		func(t *Topic, on bool) { t.Tier.DeleteOnDisable = on }),
}

// LocalRetention returns the limits past which a replica lets go of records that the bucket has.
func (t *Topic) LocalRetention() retention.Limits {
	limits := t.Retention()
	if t.Tier.Enable && t.Tier.LocalMs != likeRetention {
		limits.Ms = t.Tier.LocalMs
	}
	if t.Tier.Enable && t.Tier.LocalBytes != likeRetention {
		limits.Bytes = t.Tier.LocalBytes
	}
	return limits
}

// CheckTier refuses, with INVALID_CONFIG, a tiered topic's overrides that contradict each other. A local limit
// that the topic only inherits is never refused, since retention applies first anyway.
func (v *Values) CheckTier(overrides map[string]string) error {
	t := v.Topic(overrides)
	if !t.Tier.Enable || t.Diskless {
		return nil
	}
	if t.Tier.CopyDisabled && t.Table.Enable {
		return refusal.New(kerr.InvalidConfig, "%s cannot be true while %s is, since a table reads what has been uploaded", CopyDisabledKey, TableKey)
	}
	if t.Tier.CopyDisabled && t.Compact {
		return refusal.New(kerr.InvalidConfig, "%s cannot be true for a compacted topic, since a tiered topic's log compaction works in the bucket", CopyDisabledKey)
	}
	check := func(localKey string, local int64, wholeKey string, whole int64) error {
		_, own := overrides[localKey]
		switch {
		case !own || local == likeRetention || local == whole:
			return nil
		case t.Tier.CopyDisabled:
			return refusal.New(kerr.InvalidConfig, "%s must be -2 or equal %s while %s is true, since records that are not uploaded stay on disk",
				localKey, wholeKey, CopyDisabledKey)
		case whole >= 0 && (local < 0 || local > whole):
			return refusal.New(kerr.InvalidConfig, "%s is %d, but must not keep more than %s, which is %d", localKey, local, wholeKey, whole)
		}
		return nil
	}
	return cmp.Or(
		check(localMsKey, t.Tier.LocalMs, "retention.ms", t.RetentionMs),
		check(localBytesKey, t.Tier.LocalBytes, "retention.bytes", t.RetentionBytes),
	)
}
