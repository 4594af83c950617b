package txn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func FuzzAMachineStartsFromAnyRecordThatItTakes(f *testing.F) {
	for state := Empty; state <= CompleteAbort; state++ {
		r := encode("id", &Status{Producer: Producer{1, 2}, Previous: Producer{1, 1}, State: state, Timeout: time.Second, Partitions: []Partition{{"t", 0}}})
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m, now := New(Config{MaxTimeout: time.Hour,
			IDExpiration: func() time.Duration { return time.Hour }, ExpiryCheckInterval: time.Minute}), time.Unix(1e9, 0)
		if m.Apply(journal.Record{Key: key, Value: value}) != nil {
			return
		}
		for _, w := range append(m.Start(now).Writes, m.Tick(now.Add(2*time.Hour)).Writes...) {
			require.NoError(t, New(Config{}).Apply(w.Records[0]))
		}
	})
}
