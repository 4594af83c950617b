package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/transcode"
	"github.com/tarnlog/tarn/protocol/web/access"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	maxDraftBytes = 256 << 10
	writeTimeout  = 15 * time.Second
)

// draft is a record as someone typed it. A key or a value that has a subject is JSON, and any other is text.
type draft struct {
	Key        *string `json:"key"`
	Value      *string `json:"value"`
	KeyMessage string  `json:"key_message"`
	Message    string  `json:"message"`
	Partition  *int32  `json:"partition"`
}

type producedAnswer struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// formAnswer tells a form what to ask for.
type formAnswer struct {
	Key   *transcode.Origin `json:"key"`
	Value *transcode.Origin `json:"value"`
}

// writableTopic returns the topic in the path. The broker writes in its own name, so this is the only check.
func (c call) writableTopic() (*supervisor.Topic, error) {
	if !c.caller.MayWriteRecords {
		return nil, fmt.Errorf("%w: writing records takes a login, or loopback on a node that has no logins", access.ErrDenied)
	}
	topic, err := c.namedTopic(acl.Write)
	if err == nil && metadata.IsInternal(topic.Name) {
		return nil, fmt.Errorf("%w: only brokers write to an internal topic", access.ErrDenied)
	}
	return topic, err
}

// encoder returns the encoder for a topic's keys or values, or nil if they have no subject.
func (c call) encoder(topic string, part schemas.Part, message string) (*transcode.Encoder, error) {
	ctx, cancel := context.WithTimeout(c.Context(), readTimeout)
	defer cancel()
	encoder, err := transcode.NewEncoder(ctx, c.server.Registry, topic+"-"+part.String(), message)
	switch {
	case errors.Is(err, schemas.ErrNoSubject) && message == "":
		return nil, nil
	case err != nil && !errors.Is(err, transcode.ErrRegistry):
		return nil, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return encoder, err
}

// form returns the schemas by which produce would encode.
func (c call) form() (any, error) {
	topic, err := c.writableTopic()
	if err != nil {
		return nil, err
	}
	key, err := c.encoder(topic.Name, schemas.Key, "")
	if err != nil {
		return nil, err
	}
	value, err := c.encoder(topic.Name, schemas.Value, "")
	if err != nil {
		return nil, err
	}
	return formAnswer{Key: originOf(key), Value: originOf(value)}, nil
}

func originOf(encoder *transcode.Encoder) *transcode.Origin {
	if encoder == nil {
		return nil
	}
	return &encoder.Schema
}

// produce writes one record.
func (c call) produce() (any, error) {
	topic, err := c.writableTopic()
	if err != nil {
		return nil, err
	}
	typed, err := c.readDraft()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	record := batch.Record{Timestamp: time.Now().UnixMilli()}
	record.Key, err = c.encode(topic.Name, schemas.Key, typed.Key, typed.KeyMessage)
	if err != nil {
		return nil, err
	}
	record.Value, err = c.encode(topic.Name, schemas.Value, typed.Value, typed.Message)
	if err != nil {
		return nil, err
	}
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topic.Name) // It hashes keys as Kafka's Java client does.
	partition := int32(partitioner.Partition(&kgo.Record{Key: record.Key}, len(topic.Partitions)))
	if typed.Partition != nil {
		partition = *typed.Partition
	}
	if !topic.Has(partition) {
		return nil, fmt.Errorf("%w: the topic's partitions are 0 to %d", errBadRequest, len(topic.Partitions)-1)
	}
	return c.write(topic, partition, record)
}

func (c call) readDraft() (typed draft, err error) {
	// Another site's page cannot send this type without asking first, even from a browser that hides its origin.
	if kind, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); kind != "application/json" {
		return typed, errors.New("the Content-Type must be application/json")
	}
	decoder := json.NewDecoder(http.MaxBytesReader(nil, c.Body, maxDraftBytes))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&typed)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return typed, fmt.Errorf("the body takes more than %d KiB: use tarn produce", maxDraftBytes>>10)
	}
	if err != nil {
		return typed, fmt.Errorf(`the body must be like {"key": "text", "value": "text"}: %w`, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return typed, errors.New("the body must hold one record")
	}
	return typed, nil
}

func (c call) encode(topic string, part schemas.Part, text *string, message string) ([]byte, error) {
	if text == nil {
		return nil, nil
	}
	encoder, err := c.encoder(topic, part, message)
	if err != nil || encoder == nil {
		return []byte(*text), err
	}
	encoded, err := encoder.Encode([]byte(*text))
	if err != nil {
		return nil, fmt.Errorf("%w: the %s does not suit schema %d: %w", errBadRequest, part, *encoder.Schema.ID, err)
	}
	return encoded, nil
}

func (c call) write(topic *supervisor.Topic, partition int32, record batch.Record) (any, error) {
	broker := topic.Partitions[partition].ServedBy(c.system.ID)
	if broker == metadata.NoNode {
		return nil, errors.New("the partition has no leader")
	}
	built, err := batch.Build([]batch.Record{record}, batch.Options{})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = 9, -1, int32(writeTimeout.Milliseconds())
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: topic.Name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: built}},
	}}
	ctx, cancel := context.WithTimeout(c.Context(), writeTimeout+askTimeout)
	defer cancel()
	response, err := c.server.Ask(ctx, broker, request)
	if err != nil {
		return nil, fmt.Errorf("broker %d did not answer, and may or may not have stored the record: %w", broker, err)
	}
	for _, answered := range response.(*kmsg.ProduceResponse).Topics {
		if len(answered.Partitions) > 0 {
			result := answered.Partitions[0]
			return producedAnswer{Partition: partition, Offset: result.BaseOffset}, refusalOf(result)
		}
	}
	return nil, fmt.Errorf("broker %d left the partition out of its answer", broker)
}

func refusalOf(result kmsg.ProduceResponseTopicPartition) error {
	code := kerr.TypedErrorForCode(result.ErrorCode)
	if code == nil {
		return nil
	}
	cause := code.Description
	if result.ErrorMessage != nil {
		cause = *result.ErrorMessage
	}
	if code.Retriable {
		return fmt.Errorf("the record was not acknowledged, and may or may not be stored: %s: %s", code.Message, cause)
	}
	return fmt.Errorf("%w: the broker refused the record: %s: %s", errBadRequest, code.Message, cause)
}
