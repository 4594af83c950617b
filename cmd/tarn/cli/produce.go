package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/schema/transcode"
)

const (
	// The client takes batch limits only in this range, whose top fits a request.
	minBatchBytes, maxBatchBytes = 512, 96 << 20
	bufferedBytes                = 32 << 20
	bufferedRecords              = 200_000
	// usualBatchBytes is the default of max.message.bytes, for a client that may not see the topic's.
	usualBatchBytes = 1<<20 + 12
)

type producer struct {
	topic        string
	file         string
	keySeparator string
	raw          bool
	partition    *int32 // Nil leaves the choice to the key, or to the client.
	encoding     *encoding

	client     *kgo.Client
	batchBytes int
	timeout    time.Duration // The delivery.timeout.ms that the client's file states, or 0.
	guessed    bool          // The topic's limit is hidden.
	stored     atomic.Int64
	setbacks   setbacks
	// fail stops the reading. Only the first cause counts.
	fail context.CancelCauseFunc
}

func newProduceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Write lines to a topic",
		Long: `Write each line of a file, or of standard input, as one record. The topic is created if the broker allows.
The input is text: UTF-8, or UTF-16 with a byte-order mark. Records are in UTF-8, without line endings.
Lines keep their order within a partition. Success means that every record was acknowledged.`,
		Example: `  echo hello | tarn produce greetings
  tarn produce orders orders.txt --key-separator :
  echo '{"id": 7, "total": "99.99"}' | tarn produce orders --encode`,
	}
	t, p := newTarget(cmd), &producer{encoding: newEncoding(cmd)}
	cmd.Flags().StringVar(&p.file, "file", "", "the `file` to read, in place of the argument")
	cmd.Flags().StringVar(&p.keySeparator, "key-separator", "", "take what comes before this `text` in each line as the key")
	cmd.Flags().BoolVar(&p.raw, "raw", false, "send the bytes between line feeds as they are, text or not")
	partition := cmd.Flags().Int32("partition", 0, "write only to the partition of this `number`")
	takeTopic(cmd, 1, func(topic string, rest []string) error {
		if p.topic = topic; len(rest) > 0 && p.file != "" {
			return errors.New("give the file as an argument or as --file, not both")
		} else if len(rest) > 0 {
			p.file = rest[0]
		}
		if err := p.encoding.checkFlags(cmd, p.keySeparator != ""); err != nil {
			return err
		}
		if cmd.Flags().Changed("partition") {
			p.partition = partition
		}
		input := cmd.InOrStdin()
		if p.file != "" && p.file != "-" {
			file, err := os.Open(p.file)
			if err != nil {
				return err
			}
			defer file.Close()
			input = file
		}
		return t.with(cmd, func(ctx context.Context, s *session) error { return p.run(ctx, s, input) })
	})
	return t.completingTopics(cmd)
}

func (p *producer) run(ctx context.Context, s *session, input io.Reader) error {
	if p.encoding.wanted {
		if err := p.encoding.fetchSchemas(ctx, s, p.topic, p.keySeparator != ""); err != nil {
			return err
		}
	}
	if err := p.connect(ctx, s); err != nil {
		return err
	}
	defer p.client.Close()
	file, _ := input.(*os.File)
	typed := file != nil && isatty.IsTerminal(file.Fd())
	if typed {
		s.remark("type a record on each line, and end with Ctrl-D")
	}

	// An interrupt stops the reading, but what has been read is still delivered.
	delivering, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	p.fail = fail
	read := make(chan error, 1)
	go func() { read <- p.sendLines(ctx, delivering, input) }() // Nothing can cancel a read of standard input.
	var err error
	select {
	case err = <-read:
	case <-ctx.Done():
		err = errInterrupted
	case <-delivering.Done():
	}
	if typed && errors.Is(err, errInterrupted) {
		err = nil
	}
	_ = p.client.Flush(delivering) // It fails only with the cause that is read next.
	if cause := context.Cause(delivering); cause != nil {
		return cause
	}
	if err != nil {
		return fmt.Errorf("%w; %s stored", err, plural(int(p.stored.Load()), "record"))
	}
	return nil
}

var errInterrupted = errors.New("interrupted")

// connect makes a client that builds batches as large as the topic takes, and no larger.
func (p *producer) connect(ctx context.Context, s *session) error {
	topic, err := s.topic(ctx, p.topic, true)
	if err != nil {
		return err
	}
	configs, err := s.configs(ctx, p.topic)
	if err != nil {
		return err
	}
	if policy := configs[p.topic]["cleanup.policy"]; strings.Contains(policy.MaybeValue(), "compact") && p.keySeparator == "" {
		return fmt.Errorf("topic %q is compacted, so its records need keys: give --key-separator", p.topic)
	}
	limit := configs[p.topic]["max.message.bytes"]
	if p.guessed = configs[p.topic] == nil; p.guessed {
		p.batchBytes = usualBatchBytes
	} else if p.batchBytes, err = strconv.Atoi(limit.MaybeValue()); err != nil {
		return fmt.Errorf("topic %q has no max.message.bytes: has it just been deleted?", p.topic)
	}
	p.batchBytes = min(max(p.batchBytes, minBatchBytes), maxBatchBytes)
	p.timeout, _ = parseMillis(s.properties["delivery.timeout.ms"]) // It was checked when the file was read.
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(p.topic), kgo.ProducerBatchMaxBytes(int32(p.batchBytes)), kgo.StopProducerOnDataLossDetected(),
		kgo.MaxBufferedBytes(bufferedBytes + p.batchBytes), kgo.MaxBufferedRecords(bufferedRecords),
		kgo.Dialer(p.setbacks.watching(s.OptValue(kgo.Dialer).(dialFunc))),
	}
	if p.partition != nil {
		if err := checkPartition(topic, *p.partition); err != nil {
			return err
		}
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	p.client, err = s.newClient(options...)
	return err
}

func (p *producer) sendLines(reading, delivering context.Context, input io.Reader) error {
	linesOf := textLines
	if p.raw {
		linesOf = rawLines
	}
	lines, number := linesOf(input), 1
	lineBytes := p.batchBytes
	if p.encoding.wanted { // JSON is longer than the record that it becomes.
		lineBytes = transcode.MaxJSONBytes(p.batchBytes)
	}
	lines.Buffer(make([]byte, min(lineBytes, 64<<10)), lineBytes)
	for ; lines.Scan() && delivering.Err() == nil; number++ {
		if reading.Err() != nil {
			return errInterrupted
		}
		if err := p.send(delivering, number, bytes.Clone(lines.Bytes())); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return p.tooLong(number)
	}
	return lines.Err()
}

func (p *producer) send(ctx context.Context, number int, line []byte) error {
	if !p.raw {
		if err := checkText(line); err != nil {
			return fmt.Errorf("line %d %w", number, err)
		}
	}
	if p.encoding.wanted && len(bytes.TrimSpace(line)) == 0 {
		return nil // A blank line holds no JSON.
	}
	record := &kgo.Record{Value: line}
	if p.keySeparator != "" {
		key, value, found := p.encoding.cut(line, []byte(p.keySeparator))
		if !found && !p.raw && len(bytes.TrimSpace(line)) == 0 {
			return nil // A blank line, as editors leave at the end of a file, cannot be meant as a record with a key.
		}
		if !found {
			return fmt.Errorf("line %d has no key separator %q", number, p.keySeparator)
		}
		record.Key, record.Value = key, value
	}
	if p.encoding.wanted {
		var err error
		record.Key, record.Value, err = p.encoding.encode(number, record.Key, record.Value)
		if err != nil {
			return err
		}
	}
	if p.partition != nil {
		record.Partition = *p.partition
	}
	settled := p.watch(number)
	p.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		settled()
		switch {
		case err == nil:
			p.stored.Add(1)
		case errors.Is(err, kerr.MessageTooLarge):
			p.fail(p.tooLong(number))
		case errors.Is(err, kerr.InvalidRecord): // The client does not pass the broker's reason on.
			p.fail(fmt.Errorf("topic %q refused line %d, or one sent with it, as INVALID_RECORD: a compacted topic needs keys "+
				"(--key-separator), and one that validates schemas needs its own subject's (--encode)", p.topic, number))
		case errors.Is(err, kerr.PolicyViolation):
			p.fail(fmt.Errorf("topic %q refused line %d as POLICY_VIOLATION: a mirror's copy is read-only until it is promoted "+
				"(see `tarn mirror status`), and a partition takes only so many producers", p.topic, number))
		default:
			p.giveUp(number, record, err)
		}
	})
	return nil
}

// watch gives up on a line that is not settled within the stated timeout. The client's own clock is
// not enough: it does not look at a batch that it sends behind another, nor while it is throttled.
func (p *producer) watch(number int) (settled func()) {
	if p.timeout == 0 {
		return func() {}
	}
	sent := time.Now()
	timer := time.AfterFunc(p.timeout, func() {
		p.giveUp(number, &kgo.Record{Partition: anyPartition, Timestamp: sent}, kgo.ErrRecordTimeout)
	})
	return func() { timer.Stop() }
}

func (p *producer) giveUp(number int, record *kgo.Record, cause error) {
	p.fail(fmt.Errorf("line %d was not acknowledged: %w", number, p.setbacks.explain(cause, record)))
}

func (p *producer) tooLong(number int) error {
	if p.guessed {
		return fmt.Errorf("line %d does not fit the usual max.message.bytes, or that of topic %q, which it takes DescribeConfigs to learn", number, p.topic)
	}
	return fmt.Errorf("line %d is too long for the max.message.bytes of topic %q", number, p.topic)
}
