package settings

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// forever is the longest duration a key yields: far enough from the limit to be added to.
const forever = 100 * 365 * 24 * time.Hour

// format says how a key's text becomes a T. Its errors complete the sentence "the value ...".
type format[T any] struct {
	kind    kmsg.ConfigType
	accepts string // The allowed values, in words, where kind does not say it all.
	parse   func(text string) (T, error)
}

// syntax is a format without its Go type, so that keys of all types fit in one table.
type syntax format[any]

func (f format[T]) syntax() syntax {
	return syntax{f.kind, f.accepts, func(text string) (any, error) { return f.parse(strings.TrimSpace(text)) }}
}

func (s syntax) sensitive() bool { return s.kind == kmsg.ConfigTypePassword }

// convert returns a format that takes the same text as f and passes the result through next.
func convert[A, B any](f format[A], next func(A) (B, error)) format[B] {
	return format[B]{f.kind, f.accepts, func(text string) (result B, err error) {
		value, err := f.parse(text)
		if err != nil {
			return result, err
		}
		return next(value)
	}}
}

func number[T int32 | int64](kind kmsg.ConfigType, least, most int64) format[T] {
	bounds := fmt.Sprintf("from %d to %d", least, most)
	accepts := bounds
	switch {
	case least == math.MinInt64:
		accepts = ""
	case most == math.MaxInt32 || most == math.MaxInt64:
		accepts = fmt.Sprintf("at least %d", least)
	}
	return format[T]{kind, accepts, func(text string) (T, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		switch {
		case errors.Is(err, strconv.ErrSyntax):
			return 0, errors.New("must be a whole number")
		case err != nil || n > most:
			return 0, fmt.Errorf("must be %s", bounds)
		case n < least:
			return 0, fmt.Errorf("must be at least %d", least)
		}
		return T(n), nil
	}}
}

func shortFrom(least int64) format[int32] {
	return number[int32](kmsg.ConfigTypeShort, least, math.MaxInt16)
}

func intBetween(least, most int64) format[int32] {
	return number[int32](kmsg.ConfigTypeInt, least, most)
}

func intFrom(least int64) format[int32] { return intBetween(least, math.MaxInt32) }

func longFrom(least int64) format[int64] {
	return number[int64](kmsg.ConfigTypeLong, least, math.MaxInt64)
}

// duration reads a count of units. Where f allows a negative count, that means no limit.
func duration[T int32 | int64](f format[T], unit time.Duration) format[time.Duration] {
	return convert(f, func(count T) (time.Duration, error) {
		if count < 0 || int64(count) > int64(forever/unit) {
			return forever, nil
		}
		return time.Duration(count) * unit, nil
	})
}

func millis[T int32 | int64](f format[T]) format[time.Duration] {
	return duration(f, time.Millisecond)
}

var (
	anyLong = longFrom(math.MinInt64)

	text     = format[string]{kmsg.ConfigTypeString, "", verbatim}
	password = format[string]{kmsg.ConfigTypePassword, "", verbatim}

	boolean = format[bool]{kmsg.ConfigTypeBoolean, "", func(text string) (bool, error) {
		value := strings.EqualFold(text, "true")
		if !value && !strings.EqualFold(text, "false") {
			return false, errors.New("must be true or false")
		}
		return value, nil
	}}

	ratio = format[float64]{kmsg.ConfigTypeDouble, "from 0 to 1", func(text string) (float64, error) {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || value < 0 || value > 1 {
			return 0, errors.New("must be a number from 0 to 1")
		}
		return value, nil
	}}

	// list tolerates a stray comma, which files written by hand or by templates often have.
	list = format[[]string]{kmsg.ConfigTypeList, "", func(text string) ([]string, error) {
		return slices.DeleteFunc(splitList(text), func(item string) bool { return item == "" }), nil
	}}

	// listInString is a list that Kafka describes as a string.
	listInString = format[[]string]{kmsg.ConfigTypeString, "", list.parse}

	optionalAddress = convert(text, func(address string) (string, error) {
		if address == "" {
			return "", nil
		}
		_, _, err := splitAddress(address)
		return address, err
	})
)

func verbatim(text string) (string, error) { return text, nil }

func oneOf(choices ...string) format[string] {
	accepts := "one of " + strings.Join(choices, ", ")
	return format[string]{kmsg.ConfigTypeString, accepts, func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("must be %s", accepts)
		}
		return text, nil
	}}
}

func anyOf(choices ...string) format[[]string] {
	accepts := "any of " + strings.Join(choices, ", ")
	return format[[]string]{kmsg.ConfigTypeList, accepts, func(text string) ([]string, error) {
		items := splitList(text)
		for _, item := range items {
			if !slices.Contains(choices, item) {
				return nil, fmt.Errorf("must list %s", accepts)
			}
		}
		return items, nil
	}}
}

// upperCased lets the choices of f be written in either case.
func upperCased(f format[string]) format[string] {
	return format[string]{f.kind, f.accepts, func(text string) (string, error) {
		return f.parse(strings.ToUpper(text))
	}}
}

// orEmpty also takes the empty string.
func orEmpty(f format[string]) format[string] {
	return format[string]{f.kind, f.accepts + ", or empty", func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return f.parse(text)
	}}
}

func splitList(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

// splitAddress takes host:port, where the host may be empty and the port 0.
func splitAddress(address string) (host string, port int32, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "/@ ") {
		return "", 0, errors.New("must have the form host:port")
	}
	n, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, errors.New("must have a port from 0 to 65535")
	}
	return host, int32(n), nil
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
