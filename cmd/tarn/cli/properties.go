package cli

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/settings"
)

// configure reads a file of Kafka's client settings. It remarks on a key that has no effect, but
// refuses a security setting that it cannot follow, which must never be dropped in silence.
func (s *session) configure(path string) (options []kgo.Opt, err error) {
	if path == "" {
		return nil, nil
	}
	if s.properties, err = settings.ReadClientProperties(path); err != nil {
		return nil, err
	}
	if options, err = securityOptions(s.properties); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(s.properties)) {
		if settings.IsClientSecurityKey(key) || isRegistryKey(key) {
			continue
		}
		s.properties[key] = strings.TrimSpace(s.properties[key])
		more, err := optionsFor(key, s.properties[key])
		if errors.Is(err, errNoEffect) {
			s.remark("%s in %s has no effect", key, path)
		} else if err != nil {
			return nil, fmt.Errorf("%s in %s: %w", key, path, err)
		}
		options = append(options, more...)
	}
	return options, nil
}

// choice returns the value of a key that takes one of a few words, in lower case.
func (s *session) choice(key string) string { return strings.ToLower(s.properties[key]) }

var errNoEffect = errors.New("the key has no effect")

const stockSerializers = "org.apache.kafka.common.serialization."

func optionsFor(key, value string) ([]kgo.Opt, error) {
	switch key {
	case "bootstrap.servers", "group.id": // Defaults for flags.
		return nil, nil
	case "key.serializer", "value.serializer", "key.deserializer", "value.deserializer":
		if strings.HasPrefix(value, stockSerializers+"String") || strings.HasPrefix(value, stockSerializers+"ByteArray") {
			return nil, nil // They pass bytes on as the commands do.
		}
	case "client.id":
		return []kgo.Opt{kgo.ClientID(value)}, nil
	case "client.rack":
		return []kgo.Opt{kgo.Rack(value)}, nil
	case "request.timeout.ms":
		return millis(value, 100*time.Millisecond, 15*time.Minute, kgo.RequestTimeoutOverhead)
	case "delivery.timeout.ms":
		return millis(value, time.Second, math.MaxInt64, kgo.RecordDeliveryTimeout)
	case "linger.ms":
		return millis(value, 0, time.Minute, kgo.ProducerLinger)
	case "enable.idempotence":
		return oneOf(value, map[string][]kgo.Opt{"true": nil, "false": {kgo.DisableIdempotentWrite()}})
	case "enable.auto.commit":
		return oneOf(value, map[string][]kgo.Opt{"true": nil, "false": nil})
	case "group.protocol":
		return oneOf(value, map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}})
	case "acks":
		return oneOf(value, map[string][]kgo.Opt{
			"all": nil, "-1": nil,
			"1": {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
			"0": {kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
		})
	case "compression.type":
		codec, err := oneOf(value, map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		})
		return []kgo.Opt{kgo.ProducerBatchCompression(codec)}, err
	case "isolation.level":
		return oneOf(value, map[string][]kgo.Opt{readUncommitted: nil, readCommitted: nil}) // A default for a flag.
	case "auto.offset.reset":
		_, err := parseReset(strings.ToLower(value))
		return nil, err
	}
	if meant := weightyKeyLike(key); meant != "" {
		return nil, fmt.Errorf("there is no such key; did you mean %s?", meant)
	}
	return nil, errNoEffect
}

// weightyKeyLike returns the key that another is a slip for, among those that decide what is read and committed.
func weightyKeyLike(key string) string {
	if key == "auto.commit.enable" {
		return "enable.auto.commit"
	}
	for _, weighty := range []string{"enable.auto.commit", "auto.offset.reset", "isolation.level", "enable.idempotence"} {
		if len(key) < 2*len(weighty) && levenshtein.ComputeDistance(strings.ToLower(key), weighty) <= 2 {
			return weighty
		}
	}
	return ""
}

// millis brings a time into the range that the client takes, which is narrower than Java's.
func millis[O kgo.Opt](value string, least, most time.Duration, option func(time.Duration) O) ([]kgo.Opt, error) {
	span, err := parseMillis(value)
	if err != nil {
		return nil, err
	}
	return []kgo.Opt{option(min(max(span, least), most))}, nil
}

func parseMillis(value string) (time.Duration, error) {
	count, err := strconv.ParseInt(value, 10, 64)
	if err != nil || count < 0 {
		return 0, fmt.Errorf("%q is not a number of milliseconds", value)
	}
	return time.Duration(min(count, math.MaxInt32)) * time.Millisecond, nil
}

func oneOf[T any](value string, choices map[string]T) (T, error) {
	choice, known := choices[strings.ToLower(value)]
	if !known {
		return choice, fmt.Errorf("%q is not one of %s", value, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return choice, nil
}

// securityOptions follows the TLS and SASL settings in a client's properties.
func securityOptions(properties map[string]string) (options []kgo.Opt, err error) {
	config, err := settings.ClientSecurity(properties)
	if err != nil {
		return nil, err
	}
	return config.ClientOptions(nil)
}
