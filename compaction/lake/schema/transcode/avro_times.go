package transcode

import (
	"fmt"
	"strings"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
)

const (
	timeLayout  = "15:04:05.999999999"
	localLayout = "2006-01-02T" + timeLayout

	day           = 24 * time.Hour
	secondsPerDay = int64(day / time.Second)
	// The instants from the year 0 to the year 9999, which are those that RFC 3339 can write.
	firstSecond, lastSecond = -62167219200, 253402300799
)

// clock converts between the number that a date or a time is stored as, and its text.
type clock struct {
	kind   avro.Kind
	unit   time.Duration
	layout string
}

var clocks = map[string]*clock{
	"date":                   {avro.Int, day, time.DateOnly},
	"time-millis":            {avro.Int, time.Millisecond, timeLayout},
	"time-micros":            {avro.Long, time.Microsecond, timeLayout},
	"timestamp-millis":       {avro.Long, time.Millisecond, time.RFC3339Nano},
	"timestamp-micros":       {avro.Long, time.Microsecond, time.RFC3339Nano},
	"timestamp-nanos":        {avro.Long, time.Nanosecond, time.RFC3339Nano},
	"local-timestamp-millis": {avro.Long, time.Millisecond, localLayout},
	"local-timestamp-micros": {avro.Long, time.Microsecond, localLayout},
	"local-timestamp-nanos":  {avro.Long, time.Nanosecond, localLayout},
}

// clockOf returns nil for a type that is a plain number.
func clockOf(t *avro.Type) *clock {
	name, _ := t.Attributes.Text("logicalType")
	if c := clocks[name]; c != nil && c.kind == t.Kind {
		return c
	}
	return nil
}

// format returns false for a number that has no text, and for any number if the clock is nil.
func (c *clock) format(number int64) (string, bool) {
	if c == nil {
		return "", false
	}
	var seconds, nanos int64
	if c.unit == day {
		seconds = number * secondsPerDay
	} else {
		perSecond := int64(time.Second / c.unit)
		seconds, nanos = number/perSecond, number%perSecond*int64(c.unit)
	}
	outsideDay := c.layout == timeLayout && (number < 0 || seconds >= secondsPerDay)
	if outsideDay || seconds <= firstSecond || seconds > lastSecond {
		return "", false
	}
	return time.Unix(seconds, nanos).UTC().Format(c.layout), true
}

// parse returns false for a text that the number could not hold exactly.
func (c *clock) parse(text string) (int64, bool) {
	instant, err := time.Parse(c.layout, text)
	if err != nil || hasDigitsBeyondNanos(text) {
		return 0, false
	}
	if c.layout == timeLayout {
		instant = instant.AddDate(1970, 0, 0)
	}
	if c.unit == day {
		return instant.Unix() / secondsPerDay, true
	}
	number := instant.Unix()*int64(time.Second/c.unit) + int64(instant.Nanosecond())/int64(c.unit)
	exact := instant.Nanosecond()%int(c.unit) == 0
	inRange := c.unit != time.Nanosecond || time.Unix(0, number).Equal(instant)
	return number, exact && inRange
}

// hasDigitsBeyondNanos finds the digits of a fraction that time.Parse would drop.
func hasDigitsBeyondNanos(text string) bool {
	const nanoDigits = 9
	_, fraction, _ := strings.Cut(text, ".")
	digits := fraction[:len(fraction)-len(strings.TrimLeft(fraction, "0123456789"))]
	return len(strings.TrimRight(digits, "0")) > nanoDigits
}

// example describes the clock's text, with as many digits as it keeps.
func (c *clock) example() string {
	instant := time.Date(2024, time.December, 31, 23, 59, 59, 123456789, time.UTC)
	return fmt.Sprintf("a text such as %q, or a whole number", instant.Truncate(c.unit).Format(c.layout))
}
