package logical

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// The units in which times are counted, in nanoseconds.
const (
	noUnit      = 0 // The type is never sent as a number.
	nanosecond  = 1
	microsecond = 1000
	millisecond = 1_000_000
)

const (
	secondsPerDay = 24 * 60 * 60
	// MicrosPerDay is the length of a day.
	MicrosPerDay = secondsPerDay * 1_000_000
	// MaxMicros is how far from 1970 a date or a timestamp may lie: 290,000 years, which is nearly all that
	// 64 bits hold. Past it are the numbers that stand for a database's infinity, at which engines fail.
	MaxMicros = 290_000 * 365 * MicrosPerDay
)

var (
	date = meaning(tape.Date, readDate)

	// GoogleDate is Protobuf's google.type.Date.
	GoogleDate = meaning(tape.Date, readGoogleDate)
	// GoogleTime is Protobuf's google.type.TimeOfDay.
	GoogleTime = meaning(tape.String, readGoogleTime)
)

func readDate(v tape.Value, _ *tape.Scratch) (tape.Token, bool) {
	if v.Token().Kind == tape.String {
		// Debezium's IsoDate ends in a Z.
		day, err := time.Parse(time.DateOnly, string(bytes.TrimSuffix(v.Token().Bytes, []byte("Z"))))
		return tape.Token{Kind: tape.Date, Int: day.Unix() / secondsPerDay}, err == nil
	}
	const maxDays = MaxMicros / MicrosPerDay
	days, ok := v.Token().Integer()
	return tape.Token{Kind: tape.Date, Int: days}, ok && -maxDays <= days && days <= maxDays
}

// timestamp is a time that is sent as text, or as a count of units since 1970.
func timestamp(kind tape.Kind, unit int64) *tape.Logical {
	return meaning(kind, func(v tape.Value, _ *tape.Scratch) (tape.Token, bool) {
		if v.Token().Kind == tape.String {
			return parseTimestamp(kind, v.Token().Bytes)
		}
		count, ok := v.Token().Integer()
		switch {
		case !ok || unit == noUnit:
			return tape.Token{}, false
		case unit == nanosecond:
			return timestampToken(kind, time.Unix(0, count)), true
		}
		micros := unit / microsecond
		return tape.Token{Kind: kind, Int: count * micros}, -MaxMicros/micros <= count && count <= MaxMicros/micros
	})
}

func timestampToken(kind tape.Kind, instant time.Time) tape.Token {
	return tape.Token{Kind: kind, Int: instant.UnixMicro(), Nanos: int16(instant.Nanosecond() % microsecond)}
}

// parseTimestamp reads RFC 3339. A time on a local clock has no offset, or the Z that Debezium gives it.
func parseTimestamp(kind tape.Kind, text []byte) (tape.Token, bool) {
	if tape.IsFinerThanNanos(text) {
		return tape.Token{}, false
	}
	var instant time.Time
	var err error
	if kind == tape.TimestampTz {
		err = instant.UnmarshalText(text)
	} else {
		instant, err = time.Parse("2006-01-02T15:04:05", string(bytes.TrimSuffix(text, []byte("Z"))))
	}
	return timestampToken(kind, instant), err == nil
}

// timeOfDay is a count of units since midnight. It becomes text, since Spark cannot open a table that has a time.
func timeOfDay(unit int64) *tape.Logical {
	return meaning(tape.String, func(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
		if v.Token().Kind == tape.String {
			return *v.Token(), true
		}
		count, ok := v.Token().Integer()
		if !ok || count > math.MaxInt64/unit || count < -math.MaxInt64/unit {
			return tape.Token{}, false
		}
		return clockToken(time.Duration(count*unit), scratch), true
	})
}

// clockToken spells a time of day. Postgres has 24:00:00, and MySQL's times run from -838:59:59 to 838:59:59.
func clockToken(sinceMidnight time.Duration, scratch *tape.Scratch) tape.Token {
	text := []byte(*scratch)
	if sinceMidnight < 0 {
		text = append(text, '-')
		sinceMidnight = -sinceMidnight
	}
	hours := int64(sinceMidnight / time.Hour)
	if hours < 10 {
		text = append(text, '0')
	}
	text = strconv.AppendInt(text, hours, 10)
	text = time.Unix(0, int64(sinceMidnight%time.Hour)).UTC().AppendFormat(text, ":04:05.999999999")
	return tape.Token{Kind: tape.String, Bytes: scratch.Keep(text)}
}

func readGoogleDate(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
	if v.Token().Kind == tape.String {
		return readDate(v, scratch)
	}
	parts, ok := integersOf(v, "year", "month", "day")
	year, month, day := int(parts[0]), time.Month(parts[1]), int(parts[2])
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	// A zero stands for a part that is left open, as in a birthday without its year.
	exists := 1 <= year && year <= 9999 && midnight.Year() == year && midnight.Month() == month && midnight.Day() == day
	return tape.Token{Kind: tape.Date, Int: midnight.Unix() / secondsPerDay}, ok && exists
}

func readGoogleTime(v tape.Value, scratch *tape.Scratch) (tape.Token, bool) {
	if v.Token().Kind == tape.String {
		return *v.Token(), true
	}
	parts, ok := integersOf(v, "hours", "minutes", "seconds", "nanos")
	for i, most := range [...]int64{24, 59, 59, 999_999_999} {
		if !ok || parts[i] < 0 || parts[i] > most {
			return tape.Token{}, false
		}
	}
	seconds := (parts[0]*60+parts[1])*60 + parts[2]
	return clockToken(time.Duration(seconds)*time.Second+time.Duration(parts[3]), scratch), true
}

// integersOf returns a struct's members of those names, with 0 for each that is missing. It reports false if
// the struct has anything else.
func integersOf(v tape.Value, names ...string) (values [4]int64, ok bool) {
	if !v.IsStruct() {
		return values, false
	}
	for at := v.At + 1; at < int(v.Token().End); at = int(v.Tokens[at].End) {
		member, isKnown := &v.Tokens[at], false
		for i, name := range names {
			if string(member.Key) == name {
				values[i], isKnown = member.Integer()
			}
		}
		if !isKnown {
			return values, false
		}
	}
	return values, true
}
