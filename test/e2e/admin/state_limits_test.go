package admin

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// bothFormats runs a test where raft enforces the limits, and where each broker does before it proposes.
func bothFormats(t *testing.T, test func(t *testing.T, format tarntest.Option)) {
	t.Parallel()
	for _, format := range []string{"1", "2"} {
		t.Run("format "+format, func(t *testing.T) {
			t.Parallel()
			test(t, tarntest.Set("tarn.format.max", format))
		})
	}
}

func TestConfigsPastTheirLimitsAreRefusedEvenInADryRun(t *testing.T) {
	bothFormats(t, func(t *testing.T, format tarntest.Option) {
		c := tarntest.Start(t, format)
		rig.CreateTopic(t, c, rig.Classic, "t", 1)
		cl := rig.Client(t, c)
		padded := strings.Repeat("0", 30_000) + "1"
		var unknown, numbers []string
		for i := range 10 {
			unknown = append(unknown, fmt.Sprint("acme.", i, "=", padded))
		}
		for _, key := range []string{"retention.ms", "retention.bytes", "segment.ms", "flush.ms", "delete.retention.ms"} {
			numbers = append(numbers, key+"="+padded)
		}
		for limit, request := range map[string]*kmsg.IncrementalAlterConfigsRequest{
			"name of a group":  rig.AdminEdit(kmsg.ConfigResourceTypeGroupConfig, padded, "consumer.session.timeout.ms=50000"),
			"broker's configs": rig.AdminEdit(rig.BrokerResource, "", unknown...),
			"topic's configs":  rig.AdminEdit(rig.TopicResource, "t", numbers...),
		} {
			for _, request.ValidateOnly = range []bool{true, false} {
				response, err := request.RequestWith(rig.Patient(t), cl)
				require.NoError(t, err)
				rig.RequireCode(t, kerr.PolicyViolation, response.Resources[0].ErrorCode)
				require.Contains(t, *response.Resources[0].ErrorMessage, limit)
			}
		}
	})
}

func TestRequestsThatRunAtOnceCannotPassALimitTogether(t *testing.T) {
	bothFormats(t, func(t *testing.T, format tarntest.Option) {
		c := tarntest.Start(t, format, tarntest.Set("tarn.max.partitions", "3"))
		var admins []*kadm.Client
		for range 16 {
			adm := rig.Admin(t, c)
			_, err := adm.ListTopics(rig.Patient(t)) // Connects.
			require.NoError(t, err)
			admins = append(admins, adm)
		}
		var created atomic.Int32
		var requests sync.WaitGroup
		for i, adm := range admins {
			requests.Go(func() {
				if _, err := adm.CreateTopic(rig.Patient(t), 1, 1, nil, fmt.Sprint("t", i)); err != nil {
					assert.ErrorIs(t, err, kerr.PolicyViolation)
					return
				}
				created.Add(1)
			})
		}
		requests.Wait()
		require.EqualValues(t, 3, created.Load())
	})
}
