package tuning

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// applyTo sets a Go library's options, which have been declared as flags. A setting that is not among them is an error.
func (l Load) applyTo(options *flag.FlagSet) error {
	for _, setting := range l.Settings {
		name, value, _ := strings.Cut(setting, "=")
		if err := options.Set(name, value); err != nil {
			return fmt.Errorf("%s: %w", setting, err)
		}
	}
	return nil
}

func floodFranzGo(ctx context.Context, load Load) error {
	var options flag.FlagSet
	batchBytes, linger := options.Int("ProducerBatchMaxBytes", 0, ""), options.Duration("ProducerLinger", 0, "")
	if err := load.applyTo(&options); err != nil {
		return err
	}
	// It compresses by default, and the one value that it is given would shrink to nothing.
	chosen := []kgo.Opt{kgo.SeedBrokers(load.Address), kgo.DefaultProduceTopic(load.Topic), kgo.ProducerBatchCompression(kgo.NoCompression())}
	if *batchBytes > 0 {
		chosen = append(chosen, kgo.ProducerBatchMaxBytes(int32(*batchBytes)))
	}
	if *linger > 0 {
		chosen = append(chosen, kgo.ProducerLinger(*linger))
	}
	client, err := kgo.NewClient(chosen...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	value := randomValue()
	for ctx.Err() == nil {
		client.Produce(ctx, &kgo.Record{Value: value}, func(_ *kgo.Record, err error) {
			if err != nil {
				fail(err)
			}
		})
	}
	return context.Cause(ctx)
}

func floodSarama(ctx context.Context, load Load) error {
	config := sarama.NewConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	var options flag.FlagSet
	options.IntVar(&config.Producer.MaxMessageBytes, "Producer.MaxMessageBytes", config.Producer.MaxMessageBytes, "")
	options.DurationVar(&config.Producer.Flush.Frequency, "Producer.Flush.Frequency", config.Producer.Flush.Frequency, "")
	if err := load.applyTo(&options); err != nil {
		return err
	}
	producer, err := sarama.NewAsyncProducer([]string{load.Address}, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	value := sarama.ByteEncoder(randomValue())
	for {
		select {
		case producer.Input() <- &sarama.ProducerMessage{Topic: load.Topic, Value: value}:
		case err := <-producer.Errors():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// floodKafkaGo passes so many messages to each call that the writer's settings alone decide the batches.
func floodKafkaGo(ctx context.Context, load Load) error {
	const messagesPerCall = 5000
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	writer := &kafka.Writer{Addr: kafka.TCP(load.Address), Topic: load.Topic, RequiredAcks: kafka.RequireAll, Transport: transport}
	defer writer.Close()
	var options flag.FlagSet
	options.IntVar(&writer.BatchSize, "BatchSize", 0, "")
	options.Int64Var(&writer.BatchBytes, "BatchBytes", 0, "")
	options.DurationVar(&writer.BatchTimeout, "BatchTimeout", 0, "")
	if err := load.applyTo(&options); err != nil {
		return err
	}
	messages := slices.Repeat([]kafka.Message{{Value: randomValue()}}, messagesPerCall)
	for {
		if err := writer.WriteMessages(ctx, messages...); err != nil {
			return err
		}
	}
}
