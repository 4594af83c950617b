package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

const listenerPrefix = "listener.name."

var rateKeys = [...]*Key[float64]{quota.Produce: QuotaProduce, quota.Fetch: QuotaFetch, quota.RequestTime: QuotaRequest}

// Quotas is a broker's quota settings.
type Quotas struct {
	Rules   quota.Rules // Without entities, which are not settings.
	Storage quota.StorageLimits

	CheckInterval, Validity time.Duration
	FallbackFactor          float64
}

// Quotas returns the quota settings. Where layers that were each accepted contradict each other,
// every limit at which writes stop holds.
func (v *Values) Quotas() Quotas {
	q := Quotas{
		Rules: quota.Rules{Excluded: QuotaExcludedPrincipals.Of(v), Listeners: map[string]quota.Rates{}},
		Storage: quota.StorageLimits{
			SoftBytes: QuotaStorageSoft.Of(v) % math.MaxInt64, HardBytes: QuotaStorageHard.Of(v) % math.MaxInt64, // No limit becomes 0.
			MinAvailableBytes: QuotaMinAvailableBytes.Of(v), MinAvailableRatio: QuotaMinAvailableRatio.Of(v),
		},
		CheckInterval: max(QuotaStorageCheckInterval.Of(v), time.Second),
		Validity:      QuotaFactorValidity.Of(v), FallbackFactor: QuotaFallbackFactor.Of(v),
	}
	units := quota.Rates{quota.Produce: 1, quota.Fetch: 1, quota.RequestTime: quota.NanosPerPercent}
	for resource, key := range rateKeys {
		q.Rules.Broker[resource] = key.Of(v) * units[resource]
	}
	for _, layer := range []map[string]string{v.static, v.clusterWide, v.thisBroker} {
		for _, name := range sortedKeys(layer) {
			listener, resource, found := splitListenerKey(name)
			if rate, err := positive.parse(strings.TrimSpace(layer[name])); found && err == nil {
				rates := q.Rules.Listeners[listener]
				rates[resource] = rate * units[resource]
				q.Rules.Listeners[listener] = rates
			}
		}
	}
	return q
}

// MutationWindow returns how long a client can save up its controller_mutation_rate for.
func (v *Values) MutationWindow() time.Duration {
	seconds := int64(ControllerQuotaWindows.Of(v)) * int64(ControllerQuotaWindowSize.Of(v))
	return time.Duration(min(seconds, int64(forever/time.Second))) * time.Second
}

// DescribeBound returns the setting behind a bound, as key=value.
func DescribeBound(limits quota.StorageLimits, bound quota.Bound) string {
	switch bound {
	case quota.MinAvailableBytes:
		return fmt.Sprint(QuotaMinAvailableBytes.Name(), "=", limits.MinAvailableBytes)
	case quota.MinAvailableRatio:
		return fmt.Sprint(QuotaMinAvailableRatio.Name(), "=", limits.MinAvailableRatio)
	}
	return fmt.Sprint(QuotaStorageHard.Name(), "=", limits.HardBytes)
}

// splitListenerKey takes a listener's rate key apart. The listener comes in upper case.
func splitListenerKey(name string) (listener string, resource int, found bool) {
	if rest, prefixed := strings.CutPrefix(name, listenerPrefix); prefixed {
		for resource, key := range rateKeys {
			if listener, found := strings.CutSuffix(rest, "."+key.Name()); found && listener != "" {
				return strings.ToUpper(listener), resource, true
			}
		}
	}
	return "", 0, false
}

// keyNamed returns the broker key of that name, a listener's included, or nil.
func keyNamed(name string) *brokerKey {
	if _, resource, found := splitListenerKey(name); found {
		key := *rateKeys[resource].entry
		key.name = name
		return &key
	}
	if key := securityKeyNamed(name); key != nil {
		return key
	}
	return brokerKeysByName[name]
}

// checkNotPerListener refuses a listener's prefix on a quota key that cannot take one. Ignored, it
// would leave the operator without the limit.
func checkNotPerListener(name string) error {
	if strings.HasPrefix(name, listenerPrefix) && strings.Contains(name, quotaPrefix) && keyNamed(name) == nil {
		return fmt.Errorf("%s cannot be set: of the quotas, only produce, fetch and request can be given to a listener", quote(name))
	}
	return nil
}

// strayListenerKeys warns of the static quotas for listeners that only other nodes can have.
func (v *Values) strayListenerKeys() (notices []Notice) {
	for _, name := range sortedKeys(v.static) {
		listener, _, found := splitListenerKey(name)
		if found && v.node.Broker && !slices.ContainsFunc(v.node.Listeners, func(l Listener) bool { return l.Name == listener }) {
			notices = append(notices, Notice{Key: name, Text: name + " has no effect: " + listener + " is not one of listeners", Warning: true})
		}
	}
	return notices
}

// describeStaticListenerKeys describes the listeners' own settings that no dynamic value hides.
func (v *Values) describeStaticListenerKeys() (descriptions []Description) {
	for _, name := range sortedKeys(v.static) {
		_, _, isQuota := splitListenerKey(name)
		if isQuota && len(v.layers(keyNamed(name))) == 1 || securityKeyNamed(name) != nil {
			d := describeStored(name, v.static[name], kmsg.ConfigSourceStaticBrokerConfig)
			v.concealProvided(&d)
			d.ReadOnly = !isQuota
			descriptions = append(descriptions, d)
		}
	}
	return descriptions
}

// checkQuotas refuses quota settings that contradict each other.
func checkQuotas(v *Values) error {
	var faults []error
	limits, soft, hard := v.Quotas().Storage, QuotaStorageSoft.Name(), QuotaStorageHard.Name()
	switch {
	case limits.SoftBytes > 0 && limits.HardBytes == 0:
		faults = append(faults, fmt.Errorf("%s needs %s, at which the rate reaches zero", soft, hard))
	case limits.SoftBytes > limits.HardBytes:
		faults = append(faults, fmt.Errorf("%s is %d, but must not exceed %s, which is %d", soft, limits.SoftBytes, hard, limits.HardBytes))
	}
	if QuotaMinAvailableBytes.IsSet(v) && QuotaMinAvailableRatio.IsSet(v) {
		faults = append(faults, fmt.Errorf("only one of %s and %s may be set", QuotaMinAvailableBytes.Name(), QuotaMinAvailableRatio.Name()))
	}
	if limits.Any() && QuotaStorageCheckInterval.Of(v) == 0 {
		faults = append(faults, fmt.Errorf("%s is 0, which turns checks off, but a storage limit is set", QuotaStorageCheckInterval.Name()))
	}
	return errors.Join(faults...)
}

// checkEditedQuotas is checkQuotas for dynamic configs, over the layers beneath them.
func (v *Values) checkEditedQuotas(edited map[string]string, changes []Change, perBroker bool) error {
	if !slices.ContainsFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Key, quotaPrefix+"storage.") }) {
		return nil
	}
	clusterWide, thisBroker := edited, map[string]string(nil)
	if perBroker {
		clusterWide, thisBroker = v.clusterWide, edited
	}
	if err := checkQuotas(v.WithDynamic(clusterWide, thisBroker)); err != nil {
		return refusal.New(kerr.InvalidRequest, "%v", err)
	}
	return nil
}
