// Package mirror has the rules by which topics are copied from another cluster with their offsets: which topics
// and configs, how one partition follows its source, and how a mirror stands. It does no I/O, and takes the time as
// an argument.
//
// The invariant: an offset of a mirrored partition names the record that it names at the source, or none. Where that
// cannot be kept, the partition stops.
package mirror

import (
	"net"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/re2"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Resource is the type by which IncrementalAlterConfigs and DescribeConfigs name a mirror. An alteration has one
// config, whose name is StartAction or a metadata.MirrorAction, and whose value is a metadata.MirrorSpec in JSON. A
// description has one config for each mirror, whose value is its Status in JSON. The empty name describes them all.
const Resource kmsg.ConfigResourceType = 120

// StartAction starts a mirror.
const StartAction = "start"

const (
	// DefaultBytesPerSecond keeps a first copy from taking all that a source's network or disks can do.
	DefaultBytesPerSecond = 100 << 20
	// LeastBytesPerSecond catches a rate whose unit was left out.
	LeastBytesPerSecond = 1 << 10
	maxServers          = 100
	// MaxSpecBytes bounds a spec in JSON, certificates included.
	MaxSpecBytes = 512 << 10
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckSpec refuses a mirror that could never work. It does not look at the security settings.
func CheckSpec(name string, spec metadata.MirrorSpec) error {
	if !validName.MatchString(name) {
		return invalid("a mirror's name has up to 64 letters, digits, '.', '_' and '-', and begins with a letter or a digit")
	}
	if len(spec.Servers) == 0 || len(spec.Servers) > maxServers {
		return invalid("a mirror needs from 1 to %d addresses of its source", maxServers)
	}
	for _, address := range spec.Servers {
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
			return invalid("the source's address %.300q must have the form host:port", address)
		}
	}
	if err := CheckRate(spec.BytesPerSecond); err != nil {
		return err
	}
	_, err := Select(spec)
	return err
}

// CheckRate refuses a rate at which nothing would ever arrive.
func CheckRate(bytesPerSecond int64) error {
	if bytesPerSecond < LeastBytesPerSecond {
		return invalid("the rate must be at least 1 KiB a second, and is %d bytes: give it a unit, as in 50MiB", bytesPerSecond)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return refusal.New(kerr.InvalidRequest, format, args...)
}

// Selection says which of a source's topics a mirror takes.
type Selection struct{ wanted, excluded *re2.Pattern }

// Select compiles a spec's patterns.
func Select(spec metadata.MirrorSpec) (s Selection, err error) {
	if strings.TrimSpace(spec.Topics) == "" {
		return s, invalid("a mirror needs a pattern for its topics: '.*' matches all")
	}
	s.wanted, err = compile(spec.Topics)
	if err == nil {
		s.excluded, err = compile(spec.Exclude)
	}
	return s, err
}

// Takes reports whether a topic is to be mirrored. A cluster's own topics, whose names begin with "__", never are.
func (s Selection) Takes(topic string) bool {
	return !strings.HasPrefix(topic, "__") && s.wanted.Matches(topic) && !s.excluded.Matches(topic)
}

// repeatOrSeparator finds the commas of a list, and the counted repeats whose commas are not such.
var repeatOrSeparator = regexp.MustCompile(`\{\d+,\d*\}|\s*,\s*`)

// partsOf splits a list of regular expressions at its commas, which no topic's name has.
func partsOf(list string) (parts []string) {
	list = strings.TrimSpace(list)
	from := 0
	for _, at := range repeatOrSeparator.FindAllStringIndex(list, -1) {
		if list[at[0]] != '{' {
			parts, from = append(parts, list[from:at[0]]), at[1]
		}
	}
	return append(parts, list[from:])
}

func compile(list string) (*re2.Pattern, error) {
	pattern, err := re2.Compile(strings.Join(partsOf(list), "|"))
	if err != nil {
		return nil, invalid("%.300q is not a regular expression, such as 'orders.*' or '.*': %v", list, err)
	}
	return pattern, nil
}
