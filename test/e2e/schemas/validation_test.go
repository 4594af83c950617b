package schemas

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const validateValues, validateKeys = "confluent.value.schema.validation=true", "confluent.key.schema.validation=true"

func framed(id int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(id)) }

func TestATopicRefusesRecordsWhoseSchemaIsNotRegisteredForIt(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, mode rig.Mode) {
		c := tarntest.Start(t, tarntest.Set(rig.FlushInterval, "1"))
		r, conn := at(t, c, 1), rig.Dial(t, c.Addr())
		rig.CreateTopic(t, c, mode, "t", 1, validateValues)
		own, foreign := r.register("t-value", body(record("Own"))), r.register("t-eu-value", body(record("Foreign")))

		values := []string{string(framed(own.ID)), "plain", string(framed(foreign.ID)), string(framed(99)), ""}
		answer := rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, values...))
		rig.RequireCode(t, kerr.InvalidRecord, answer.ErrorCode)
		require.Len(t, answer.ErrorRecords, 4)
		require.Contains(t, *answer.ErrorRecords[0].ErrorMessage, "record 1 of the batch is refused: its value names no schema")
		require.Contains(t, *answer.ErrorRecords[1].ErrorMessage, "schema 2, which is not registered under the subject t-value")

		client := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
		write := func(key, value []byte, headers ...kgo.RecordHeader) error {
			return client.ProduceSync(rig.Patient(t), &kgo.Record{Topic: "t", Key: key, Value: value, Headers: headers}).FirstErr()
		}
		guid := uuid.MustParse(own.GUID)
		require.NoError(t, write([]byte("k"), append(framed(own.ID), make([]byte, 1000)...)))
		require.NoError(t, write([]byte("k"), nil))
		require.NoError(t, write(nil, []byte("bare"), kgo.RecordHeader{Key: "__value_schema_id", Value: append([]byte{1}, guid[:]...)}))
		require.ErrorIs(t, write(nil, framed(own.ID), kgo.RecordHeader{Key: "__value_schema_id", Value: framed(99)}), kerr.InvalidRecord)

		require.NoError(t, rig.Alter(t, c, "t", validateKeys, "confluent.value.subject.name.strategy="+settings.TopicRecordNameStrategy))
		named := r.register("t-Named", body(record("Named")))
		require.ErrorIs(t, write([]byte("k"), framed(named.ID)), kerr.InvalidRecord)
		require.ErrorIs(t, write(nil, framed(foreign.ID)), kerr.InvalidRecord)
		require.NoError(t, write(framed(r.register("t-key", body(`"string"`)).ID), framed(named.ID)))
		require.NoError(t, rig.Alter(t, c, "t", "confluent.value.subject.name.strategy="+settings.RecordNameStrategy))
		require.NoError(t, write(nil, framed(foreign.ID)))
		r.ok("DELETE /subjects/t-eu-value")
		require.ErrorIs(t, write(nil, framed(foreign.ID)), kerr.InvalidRecord)
		require.EqualValues(t, 5, rig.Locate(t, conn, "t", -1).Offset)
	})
}

func TestALeaderTakesAnIDThatAnotherBrokerHasJustGivenOut(t *testing.T) {
	r, c := start(t, tarntest.Brokers(3))
	rig.CreateOn(t, c, "t", []int32{2}, validateValues)
	rig.AwaitState(t, c, 2, "t", 2, 2)
	conn := rig.Dial(t, c.BrokerAddr(2))
	for i := range 10 {
		made := r.register("t-value", body(record("R", optional(fmt.Sprint("f", i)))))
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, string(framed(made.ID)))).ErrorCode)
	}
}

func TestValidationIsNotLeftToABrokerThatUsesAnOutsideRegistry(t *testing.T) {
	r, c := start(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, validateValues)
	rig.CreateTopic(t, c, rig.Classic, "u", 1)
	value := string(framed(r.register("t-value", body(record("R"))).ID))
	c.Set(1, "tarn.schema.registry.url", "http://"+tarntest.FreeAddr(t))
	c.Restart(1)
	rig.AwaitState(t, c, 1, "t", 1, 1)

	require.ErrorIs(t, rig.Alter(t, c, "u", validateValues), kerr.InvalidConfig)
	answer := rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, value))
	rig.RequireCode(t, kerr.InvalidRecord, answer.ErrorCode)
	require.Contains(t, *answer.ErrorMessage, "tarn.schema.registry.url")
	require.NoError(t, rig.Alter(t, c, "t", "confluent.value.schema.validation=false"))
}
