package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	idempotentInterval = 25 * time.Millisecond
	plainInterval      = 60 * time.Millisecond
	// plainTries is how many records, each a new one, a plain producer offers a partition in a row.
	plainTries = 3

	allReplicas, leaderOnly int16 = -1, 1
)

// newClient returns a franz-go client whose timeouts suit faults that last seconds.
func (e *Env) newClient(name string, zone int, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(e.Addrs()...), kgo.ClientID(clientID(name, zone)),
		kgo.RequestTimeoutOverhead(replyTimeout - requestTimeout), kgo.MetadataMinAge(e.Scaled(250 * time.Millisecond)),
		kgo.RetryBackoffFn(func(int) time.Duration { return e.Scaled(retryPause) }), kgo.DisableClientMetrics(),
		kgo.AlwaysRetryEOF(), // Or else it takes a new connection that is cut for a mistake in its TLS settings.
	}, e.ClientOptions(clientID(name, zone), replyTimeout), options)...)
	if err != nil {
		panic(err) // Only options can be wrong.
	}
	return client
}

// startIdempotentProducer starts a producer that pipelines its sends and retries them for ever. So
// none can be said to have failed, and one that ends in an error is an anomaly.
func (e *Env) startIdempotentProducer(name string, zone int, partitions []history.Partition) {
	e.expect(history.Send, name, "", partitions)
	e.Write(e.idempotentProducer(name, zone, partitions))
}

func (e *Env) idempotentProducer(name string, zone int, partitions []history.Partition) func(context.Context, *rand.Rand) {
	return func(ctx context.Context, random *rand.Rand) {
		client := e.newClient(name, zone, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProduceRequestTimeout(requestTimeout),
			kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected(), kgo.ProducerLinger(5*time.Millisecond),
			kgo.ProducerBatchCompression(pick(random, []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()})))
		for v := (values{client: name}); e.Pace(ctx, idempotentInterval); {
			op, value := v.next(e, pick(random, partitions))
			client.Produce(e.running, &kgo.Record{Topic: op.Topic, Partition: op.Index, Value: value}, func(r *kgo.Record, err error) {
				op.Idempotent, op.Outcome, op.Offset = true, history.OK, r.Offset
				if err != nil {
					op.Outcome, op.Offset, op.Note = history.Unknown, 0, err.Error()
					e.History.Trouble(name, "send-error", "%s to %s: %v", op.Value, op.Partition, err)
				}
				e.History.Add(op)
			})
		}
		patient, cancel := context.WithTimeout(e.running, lab.Patience)
		defer cancel()
		_ = client.Flush(patient) // Closing fails what is left,
		client.Close()
		_ = client.Flush(e.running) // and this waits until that is recorded.
	}
}

// plainProducer sends each record once, without idempotence, so that a refusal is final.
type plainProducer struct {
	*caller
	env     *Env
	acks    int16
	values  values
	leaders map[history.Partition]int32
	// timeout is what it allows the broker, which may be longer than it waits.
	timeout time.Duration
	// shape, if set, changes each record and its operation before they are sent.
	shape func(*history.Op, *batch.Record)
}

func (e *Env) newPlainProducer(name string, zone int, acks int16) *plainProducer {
	return &plainProducer{caller: e.newCaller(name, zone), env: e, acks: acks, timeout: requestTimeout, values: values{client: name}, leaders: map[history.Partition]int32{}}
}

func (e *Env) startPlainProducer(name string, zone int, acks int16, topics []Topic) {
	for _, topic := range topics {
		e.expect(history.Send, name, "", topic.all())
	}
	e.Write(func(ctx context.Context, random *rand.Rand) {
		p := e.newPlainProducer(name, zone, acks)
		defer p.close()
		for ctx.Err() == nil { // Each round visits every partition, so none goes untried by chance.
			for _, i := range random.Perm(len(topics)) {
				for index := range topics[i].Partitions {
					for sends := 0; sends < plainTries && e.Pace(ctx, plainInterval) && p.send(topics[i], index) != nil; {
						sends++
					}
				}
			}
		}
	})
}

// send writes one new record. It keeps to a classic partition's leader until that fails it, so it
// goes on writing to one that has been deposed. Any broker must take a diskless record.
func (p *plainProducer) send(topic Topic, index int32) error {
	partition := topic.partition(index)
	if topic.Diskless {
		p.leaders[partition] = p.anyBroker()
	} else if p.leaders[partition] < 1 {
		located, err := p.locate(topic, index)
		if err != nil {
			return err
		}
		p.leaders[partition] = located.Leader
	}
	op, value := p.values.next(p.env, partition)
	op.Broker = p.leaders[partition]
	record := batch.Record{Timestamp: time.Now().UnixMilli(), Value: value}
	if p.shape != nil {
		p.shape(&op, &record)
	}
	records, err := batch.Build([]batch.Record{record}, batch.Options{})
	if err != nil {
		return err
	}
	request := &kmsg.ProduceRequest{Version: 13, Acks: p.acks, TimeoutMillis: millis(p.timeout), Topics: []kmsg.ProduceRequestTopic{{
		TopicID: topic.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: records}},
	}}}
	response, err := call[*kmsg.ProduceResponse](p.caller, p.leaders[partition], request)
	if err == nil {
		answer := response.Topics[0].Partitions[0]
		op.Offset, err = answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
	}
	if op.Outcome = outcomeOfSoleAttempt(err); err != nil {
		op.Offset, op.Note = 0, brief(err)
		delete(p.leaders, partition)
	}
	if op.Intrudes && errors.Is(err, kerr.PolicyViolation) {
		op.Outcome = history.Failed
	} else if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable {
		p.env.History.Trouble(op.Client, "send-error", "%s to %s got %s, which clients do not retry", op.Value, partition, code.Message)
	}
	p.env.History.Add(op)
	return err
}

// outcomeOfSoleAttempt says what an error means for a record that was sent once. Only two codes
// promise that it was not stored. NOT_LEADER_OR_FOLLOWER does not: a leader that is deposed after
// it has appended gives that, and its successor may hold the record.
func outcomeOfSoleAttempt(err error) history.Outcome {
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, errNotSent), errors.Is(err, kerr.NotEnoughReplicas), errors.Is(err, kerr.KafkaStorageError):
		return history.Failed
	}
	return history.Unknown
}

// brief leaves out the standard description of a Kafka error.
func brief(err error) string {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Message
	}
	return err.Error()
}
