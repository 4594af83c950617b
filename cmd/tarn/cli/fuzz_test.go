package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func FuzzLinesSurviveProducingAndConsuming(f *testing.F) {
	f.Add([]byte("a\r\n\nb\xff\n\"<c>\u2028"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var printed bytes.Buffer
		lines, plain := bufio.NewScanner(bytes.NewReader(input)), bufio.NewWriter(&printed)
		lines.Buffer(nil, len(input)+1)
		for lines.Split(splitLines); lines.Scan(); {
			record := &kgo.Record{Value: lines.Bytes()}
			recordFormat{}.write(plain, record, decodedRecord{})

			var line bytes.Buffer
			w := bufio.NewWriter(&line)
			recordFormat{json: true}.write(w, record, decodedRecord{})
			require.NoError(t, w.Flush())
			var read jsonRecord
			require.NoError(t, json.Unmarshal(line.Bytes(), &read))
			require.NotNil(t, read.Value)
			if text, isText := read.Value.(string); isText {
				read.ValueBytes = []byte(text)
			}
			require.Equal(t, string(record.Value), string(read.ValueBytes))
		}
		require.NoError(t, plain.Flush())
		require.Equal(t, string(bytes.TrimSuffix(input, []byte("\n"))), string(bytes.TrimSuffix(printed.Bytes(), []byte("\n"))))
	})
}

func FuzzConfigsGiveOptionsOrAnError(f *testing.F) {
	f.Add("linger.ms=5")
	f.Add("acks=all")
	f.Add("auto.offset.reset=by_duration:P1DT2H3M4.5S")
	f.Add("compression.type=zstd")
	f.Fuzz(func(t *testing.T, pair string) {
		configs, _ := parseConfigs([]string{pair})
		for key, value := range configs {
			require.Equal(t, pair, key+"="+*value)
			if options, err := optionsFor(key, *value); err == nil {
				require.NotContains(t, options, nil)
			}
		}
	})
}
