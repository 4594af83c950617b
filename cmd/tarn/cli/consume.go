package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	lagprobe "github.com/tarnlog/tarn/cluster/lag/probe"
	"github.com/tarnlog/tarn/storage/batch"
)

// idleCheckInterval is how long --exit-at-end waits for records before it looks whether any remain.
const idleCheckInterval = time.Second

type consumer struct {
	selection
	format      recordFormat
	maxMessages int // 0 means no limit.
	exitAtEnd   bool
	// pinned says that --partition or --offset was given, so a group in the client's file is not joined.
	pinned   bool
	decode   bool
	registry *registryTarget

	session   *session
	client    *kgo.Client
	out       *bufio.Writer
	printed   int
	commits   bool
	backlog   backlog // Nil without exitAtEnd.
	positions *positions
	decoding  *decoding // Nil without decode.
}

func newConsumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's records, one on each line, until Ctrl-C. It starts at the end unless told otherwise.
With --group it starts where the group left off, and commits what it has printed. If the file of
--command-config says enable.auto.commit=false, it neither joins the group nor commits.`,
		Example: `  tarn consume greetings --from-beginning
  tarn consume orders --group audit --from-beginning --exit-at-end
  tarn consume orders --partition 2 --offset 1500 --max-messages 1 --json
  tarn consume orders --from-beginning --decode`,
	}
	t, c, flags := newTarget(cmd), &consumer{}, cmd.Flags()
	fromBeginning := flags.Bool("from-beginning", false, "start at the oldest record, unless the group has an offset")
	partition := flags.Int32("partition", 0, "read only the partition of this `number`")
	flags.StringVar(&c.start, "offset", "", "start at this `offset`: a number, earliest or latest")
	flags.StringVar(&c.group, "group", "", "join the consumer group of this `name`")
	flags.StringVar(&c.isolation, "isolation-level", "", "the `level`: read_uncommitted (the default), or read_committed to hide open and aborted transactions")
	flags.IntVar(&c.maxMessages, "max-messages", 0, "exit after this `number` of records")
	flags.BoolVarP(&c.exitAtEnd, "exit-at-end", "e", false, "exit after the records that the topic holds now")
	flags.BoolVar(&c.format.keys, "print-keys", false, "print each key before its value")
	flags.StringVar(&c.format.keySeparator, "key-separator", "\t", "the `text` between key and value; implies --print-keys")
	flags.BoolVar(&c.format.json, "json", false, "print each record as a JSON object, with its offset, time and headers")
	flags.BoolVar(&c.decode, "decode", false, "print Avro, Protobuf and JSON Schema records as JSON, by their schemas in the registry")
	c.registry = newRegistryTarget(cmd)
	takeTopic(cmd, 0, func(topic string, _ []string) error {
		for _, pair := range [][2]string{{"group", "partition"}, {"group", "offset"}, {"from-beginning", "offset"}} {
			if flags.Changed(pair[0]) && flags.Changed(pair[1]) {
				return fmt.Errorf("--%s cannot be used with --%s", pair[0], pair[1])
			}
		}
		if flags.Changed("registry-url") && !c.decode {
			return errors.New("--registry-url needs --decode")
		}
		if flags.Changed("max-messages") && c.maxMessages < 1 {
			return errors.New("--max-messages must be at least 1")
		}
		if flags.Changed("isolation-level") && c.isolation != readCommitted && c.isolation != readUncommitted {
			return fmt.Errorf("--isolation-level takes %s or %s, not %q", readCommitted, readUncommitted, c.isolation)
		}
		if flags.Changed("offset") && !isOffset(c.start) {
			return fmt.Errorf("--offset takes a number, earliest or latest, not %q", c.start)
		}
		c.pinned = flags.Changed("partition") || flags.Changed("offset")
		if flags.Changed("partition") {
			c.partition = partition
		}
		if *fromBeginning {
			c.start = earliest
		}
		c.topic, c.format.keys = topic, c.format.keys || flags.Changed("key-separator")
		c.out = bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
		signal.Ignore(syscall.SIGPIPE) // After `| head`, there is still a group to leave.
		err := t.with(cmd, c.run)
		if errors.Is(err, syscall.EPIPE) || (errors.Is(err, context.Canceled) && cmd.Context().Err() != nil) {
			return nil
		}
		return err
	})
	return t.completingTopics(cmd)
}

func isOffset(text string) bool {
	_, err := strconv.ParseInt(text, 10, 64)
	return err == nil || text == earliest || text == latest
}

func (c *consumer) run(ctx context.Context, s *session) error {
	c.session = s
	if c.group == "" && !c.pinned {
		c.group = s.properties["group.id"]
	}
	c.complete(s)
	c.commits = c.group != "" && s.choice("enable.auto.commit") != "false"
	c.onlooker = c.group != "" && !c.commits
	c.positions = &positions{topic: c.topic, remark: c.remark, strict: c.start == noReset, next: map[int32]int64{}}
	c.positions.hadNoRecord = func(partition int32, from, to int64) bool {
		ctx, cancel := context.WithTimeout(ctx, retryTimeout)
		defer cancel()
		return lagprobe.HadNoRecord(ctx, s.Client, c.topic, partition, batch.Offset(from), batch.Offset(to))
	}
	options, err := c.options(ctx, s)
	if err != nil {
		return err
	}
	if err := c.prepareDecoding(ctx); err != nil {
		return err
	}
	if err := c.begin(ctx); err != nil || c.finished() {
		return err
	}
	options = append(options, c.groupOptions()...)
	// A transaction's marker may be the last thing in a partition, so reaching the end must see it.
	if c.client, err = s.newClient(append(options, kgo.KeepControlRecords())...); err != nil {
		return err
	}
	defer c.client.CloseAllowingRebalance()
	if c.onlooker && !c.exitAtEnd {
		ctx, cancel := context.WithCancel(ctx)
		var following sync.WaitGroup
		following.Go(func() { followGrowth(ctx, s, c.client, c.topic, c.assigned) })
		defer following.Wait()
		defer cancel()
	}
	for err == nil && ctx.Err() == nil && !c.finished() {
		err = c.poll(ctx)
	}
	if c.commits {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryTimeout)
		defer cancel()
		if err := c.client.CommitMarkedOffsets(ctx); err != nil {
			return fmt.Errorf("commit the offsets of group %q: %w", c.group, err)
		}
	}
	return cmp.Or(err, c.decoding.outcome())
}

// remark puts a remark in its place among the records, for those who see both in one stream.
func (c *consumer) remark(format string, args ...any) {
	_ = c.out.Flush() // The next Flush returns the same error.
	c.session.remark(format, args...)
}

func (c *consumer) groupOptions() []kgo.Opt {
	if !c.commits {
		return nil
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(c.group), kgo.BlockRebalanceOnPoll(), kgo.OnOffsetsFetched(c.positions.resume),
		kgo.AutoCommitMarks(),
	}
}

// begin finds out where the reading begins, and with exitAtEnd where it ends.
func (c *consumer) begin(ctx context.Context) (err error) {
	if !c.exitAtEnd && !c.positions.strict {
		// One who follows a topic waits out a broker's absence. Positions are then learnt from what is read.
		ctx, cancel := context.WithTimeout(ctx, probeTimeout/2)
		defer cancel()
		_ = c.locate(ctx)
		return nil
	}
	if c.exitAtEnd {
		c.backlog, err = c.ends(ctx, c.session)
		if err != nil {
			return err
		}
	}
	return c.locate(ctx)
}

func (c *consumer) locate(ctx context.Context) error {
	found, err := c.survey(ctx, c.session)
	if err != nil {
		return err
	}
	begins, err := c.beginnings(ctx, c.session, found)
	if err != nil {
		return err
	}
	for partition, offset := range begins {
		c.positions.advance(partition, offset)
	}
	c.backlog.dropBefore(begins)
	return c.skipWhatIsGone(found)
}

// skipWhatIsGone stops waiting for records that have been deleted, or read by any member of the group.
func (c *consumer) skipWhatIsGone(found survey) error {
	c.backlog.dropBefore(found.starts)
	c.backlog.dropBefore(found.committed)
	return c.positions.compare(found)
}

func (c *consumer) finished() bool {
	return (c.maxMessages > 0 && c.printed == c.maxMessages) || (c.exitAtEnd && len(c.backlog) == 0)
}

// poll prints what arrives next. A record is marked for committing only once it has been written out.
func (c *consumer) poll(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, idleCheckInterval)
	defer cancel()
	fetches := c.client.PollFetches(waiting)
	defer c.client.AllowRebalance()
	done, stopped := c.print(ctx, fetches)
	if err := c.out.Flush(); err != nil {
		return err
	}
	c.client.MarkCommitRecords(done...)
	if stopped != nil {
		return stopped
	}

	for _, failure := range fetches.Errors() {
		switch err := failure.Err; {
		case waiting.Err() != nil && errors.Is(err, waiting.Err()):
		case errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition):
			return fmt.Errorf("topic %q has been deleted", c.topic)
		case passes(err):
			c.session.remark("%v", err)
		default:
			return fmt.Errorf("read topic %q: %w", c.topic, err)
		}
	}
	if c.exitAtEnd && fetches.NumRecords() == 0 && ctx.Err() == nil {
		found, err := c.survey(ctx, c.session)
		if err != nil {
			return err
		}
		return c.skipWhatIsGone(found)
	}
	return nil
}

// print returns the records that it has dealt with, transactions' markers included.
func (c *consumer) print(ctx context.Context, fetches kgo.Fetches) (done []*kgo.Record, err error) {
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if len(fetched.Records) == 0 || c.finished() || err != nil {
			return
		}
		// The partition's start may have moved on since these records were read.
		err = c.positions.startsAt(fetched.Partition, min(fetched.LogStartOffset, fetched.Records[0].Offset))
		if err == nil {
			var printed []*kgo.Record
			printed, err = c.printPartition(ctx, fetched.Records)
			done = append(done, printed...)
		}
	})
	return done, err
}

func (c *consumer) printPartition(ctx context.Context, records []*kgo.Record) (done []*kgo.Record, err error) {
	for _, record := range records {
		if c.finished() {
			break
		}
		c.positions.advance(record.Partition, record.Offset+1)
		if c.exitAtEnd && !c.backlog.take(record) {
			continue
		}
		if !record.Attrs.IsControl() {
			decoded, err := c.decoding.decode(ctx, record)
			if err != nil {
				return done, cmp.Or(ctx.Err(), err)
			}
			c.format.write(c.out, record, decoded)
			c.printed++
		}
		done = append(done, record)
	}
	return done, nil
}

// passes reports whether the client gets over an error by itself.
func passes(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration || code == kerr.RebalanceInProgress
	}
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	_, cutOff := errors.AsType[*kgo.ErrGroupSession](err)
	return truncated || cutOff
}
