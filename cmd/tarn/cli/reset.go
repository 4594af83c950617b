package cli

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// The values of auto.offset.reset, which says where a consumer starts that has no offset.
const (
	earliest, latest = "earliest", "latest"
	noReset          = "none"
	byDuration       = "by_duration:" // A length of time follows.
)

// isoDuration matches the ISO 8601 durations that Kafka takes: days, hours, minutes and seconds.
var isoDuration = regexp.MustCompile(`^\+?p(?:(\d+)d)?(?:t(\d+h)?(\d+m)?(\d+(?:[.,]\d*)?s)?)?$`)

// parseReset checks a value of auto.offset.reset in lower case. For by_duration, it returns the duration.
func parseReset(value string) (time.Duration, error) {
	if value == earliest || value == latest || value == noReset {
		return 0, nil
	}
	text, timed := strings.CutPrefix(value, byDuration)
	if parts := isoDuration.FindStringSubmatch(text); timed && parts != nil {
		// Go's durations have no days, so those are written as hours, 24 times over.
		spelt := parts[2] + parts[3] + strings.Replace(parts[4], ",", ".", 1)
		if parts[1] != "" {
			spelt += strings.Repeat(parts[1]+"h", 24)
		}
		if span, err := time.ParseDuration(spelt); err == nil {
			return span, nil
		}
	}
	return 0, fmt.Errorf("%q is not earliest, latest, none, or by_duration: with a duration such as PT1H or P7D", value)
}
