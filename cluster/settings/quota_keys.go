package settings

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	quotasSection = "Quotas"
	quotaPrefix   = "client.quota.callback.static."
)

// Quotas. Values.Quotas has them taken apart.
var (
	QuotaProduce = define(quotasSection, quotaPrefix+"produce", positive, "",
		"The bytes per second that a broker's clients may produce between them. After `listener.name.<name>.`, those of one listener. See [quotas](../guides/quotas.md).", dynamic)
	QuotaFetch = define(quotasSection, quotaPrefix+"fetch", positive, "",
		"The same for fetching. Replication is not counted.", dynamic)
	QuotaRequest = define(quotasSection, quotaPrefix+"request", positive, "",
		"The same for the time spent on requests, as a percentage of one core.", dynamic)
	QuotaExcludedPrincipals = define(quotasSection, quotaPrefix+"excluded.principal.name.list", principals, "",
		"The principals that no key of this section limits, as in `User:a;User:b`.", dynamic)
	QuotaStorageSoft = define(quotasSection, quotaPrefix+"storage.soft", longFrom(1), unlimited,
		"The used bytes of a volume from which writes to it slow down, linearly.", dynamic)
	QuotaStorageHard = define(quotasSection, quotaPrefix+"storage.hard", longFrom(1), unlimited,
		"The used bytes of a volume at which writes to it stop.", dynamic)
	QuotaMinAvailableBytes = define(quotasSection, quotaPrefix+"storage.per.volume.limit.min.available.bytes", longFrom(0), "",
		"The available bytes of a volume at which writes to it stop.", dynamic)
	QuotaMinAvailableRatio = define(quotasSection, quotaPrefix+"storage.per.volume.limit.min.available.ratio", ratio, "",
		"The same as a share of the volume's size. Set only one of the two.", dynamic)
	QuotaStorageCheckInterval = define(quotasSection, quotaPrefix+"storage.check-interval", duration(intFrom(0), time.Second), "1",
		"The seconds between looks at a volume that is not being written to. 0 cannot go with a storage limit.", dynamic)
	QuotaFallbackFactor = define(quotasSection, quotaPrefix+"throttle.factor.fallback", ratio, "1.0",
		"The share of the full rate that is allowed for a volume whose state has expired.", dynamic)
	QuotaFactorValidity = define(quotasSection, quotaPrefix+"throttle.factor.validity.duration", isoDuration, "PT5M",
		"How long a volume's last known state holds while its broker is down or out of touch.", dynamic)
)

var (
	positive = format[float64]{kmsg.ConfigTypeDouble, "more than 0", func(text string) (float64, error) {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || value <= 0 {
			return 0, errors.New("must be a number above 0; leave it unset for no limit")
		}
		return value, nil
	}}

	principals = principalList(func(name string) bool {
		return strings.HasPrefix(name, "User:") && !strings.Contains(name, ",User:")
	})

	isoDurationPattern = regexp.MustCompile(`(?i)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$`)

	isoDuration = format[time.Duration]{kmsg.ConfigTypeString, "an ISO 8601 duration", func(text string) (time.Duration, error) {
		parts := isoDurationPattern.FindStringSubmatch(text)
		if parts == nil || strings.Join(parts[1:], "") == "" {
			return 0, errors.New("must be an ISO 8601 duration, such as PT30S or PT5M")
		}
		var total float64
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			count, _ := strconv.ParseFloat(parts[i+1], 64) // A part that is left out counts 0.
			total += count * float64(unit)
		}
		return time.Duration(min(total, float64(forever))), nil
	}}
)

// The window of controller_mutation_rate.
var (
	ControllerQuotaWindows = define(quotasSection, "controller.quota.window.num", intFrom(1), "11",
		"For how many windows a client can save up its [`controller_mutation_rate`](../guides/quotas.md#creating-and-deleting-partitions).")
	ControllerQuotaWindowSize = define(quotasSection, "controller.quota.window.size.seconds", intFrom(1), "1",
		"The length of each.")
)
