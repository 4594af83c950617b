package commands

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/tarntest"
)

const consumeAll = "consume t --from-beginning --exit-at-end"

func TestTheCommandsThatDevSuggestsWork(t *testing.T) {
	sh, _ := newShell(t)
	require.Empty(t, sh.pipe("hello\n", "produce greetings"))
	consumer := sh.start("consume greetings --from-beginning", nil)
	consumer.await("hello\n")
	sh.pipe("again\n", "produce greetings")
	consumer.await("hello\nagain\n")
	consumer.interrupt()
	require.NoError(t, <-consumer.done)
}

func TestRawLinesComeBackByteForByteAndInOrder(t *testing.T) {
	inBothModes(t, "--config max.message.bytes=3000000", func(t *testing.T, sh shell) {
		var input strings.Builder
		input.WriteString("\ufeff\n\nwindows\r\n\x00\xff\xfe\n" + strings.Repeat("long", 700_000) + "\n")
		for i := range 20_000 {
			fmt.Fprintln(&input, i)
		}
		input.WriteString("unfinished")
		path := sh.file(input.String())
		sh.pipe(input.String(), "produce t --raw")
		sh.run("produce t --raw " + path)
		sh.run("produce --raw --topic t --file " + path)
		sh.run("produce t") // No input is no record.
		require.True(t, strings.Repeat(input.String()+"\n", 3) == sh.run(consumeAll), "the output differs from the input")
	})
}

func TestKeysPartitionsAndOffsetsSelectWhatIsPrinted(t *testing.T) {
	inBothModes(t, "--partitions 3", func(t *testing.T, sh shell) {
		require.Empty(t, sh.run(consumeAll))
		sh.pipe("a:1:one\nb:\n:\xff\n", "produce t --raw --partition 2 --key-separator :")
		sh.pipe("elsewhere\n", "produce t --partition 0")
		require.Equal(t, "a\t1:one\nb\t\n\t\xff\n", sh.run(consumeAll+" --partition 2 --print-keys"))
		require.Equal(t, "b=\n", sh.run("consume t --partition 2 --offset 1 --max-messages 1 --key-separator ="))
		require.Empty(t, sh.run("consume t --partition 2 --offset 3 -e"))
		require.Empty(t, sh.run("consume t -e"))
		require.Regexp(t, `^{"topic":"t","partition":2,"offset":1,"timestamp":\d+,"key":"b","value":""}\n`+
			`{"topic":"t","partition":2,"offset":2,"timestamp":\d+,"key":"","value":{"bytes":1},"value_base64":"/w=="}\n$`,
			sh.run("consume t --partition 2 --offset 1 -e --json"))
		require.Contains(t, sh.run(consumeAll+" --partition 0 --json"), `"key":null`)

		sh.fails("", "consume t --partition 2 --offset 4", "partition 2 starts at 0 and ends at 3")
		sh.fails("", "consume t --offset 1", "needs --partition")
		sh.fails("", "consume t --partition 3", "no partition 3")
		sh.fails("x", "produce t --partition 3", "no partition 3")
	})
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestAGroupCommitsOnlyWhatWasPrinted(t *testing.T) {
	inBothModes(t, "", func(t *testing.T, sh shell) {
		const consume = "consume t --group g --from-beginning"
		sh.pipe("1\n2\n3\n4\n", "produce t")
		require.Equal(t, "1\n2\n", sh.run(consume+" --max-messages 2"))
		require.NoError(t, sh.exec(t.Context(), consume, nil, closedPipe{}))

		consumer := sh.start(consume, nil)
		consumer.await("3\n4\n")
		consumer.interrupt()
		require.NoError(t, <-consumer.done)

		sh.pipe("5\n", "produce t")
		require.Equal(t, "5\n", sh.run("consume t --group g --exit-at-end"))
		require.Empty(t, sh.run(consume+" --exit-at-end"))
	})
}

func TestAConsumerSaysWhenItsTopicIsDeleted(t *testing.T) {
	sh, _ := newShell(t)
	sh.pipe("x\n", "produce t")
	consumer := sh.start("consume t --from-beginning", nil)
	consumer.await("x\n")
	sh.run("topic delete t")
	require.ErrorContains(t, <-consumer.done, `topic "t" has been deleted`)
}

func TestProduceNamesTheLineThatFailsAndWhy(t *testing.T) {
	sh, _ := newShell(t, tarntest.Set("auto.create.topics.enable", "false"))
	sh.fails("x\n", "produce t", `topic "t" does not exist`)
	sh.run("topic create t --config max.message.bytes=1000")
	for _, length := range []int{990, 100_000} {
		sh.fails("fits\n"+strings.Repeat("x", length), "produce t", "line 2 is too long for the max.message.bytes")
	}
	sh.fails("k:v\nv\n", "produce t --key-separator :", `line 2 has no key separator ":"; 1 record stored`)
	sh.fails("", "produce t missing.txt", "missing.txt: no such file")
	sh.run("topic alter t --config cleanup.policy=compact")
	sh.fails("x\n", "produce t", "need keys")
}

func TestProduceSendsALineAtOnceAndFailsIfInterruptedOrCutOff(t *testing.T) {
	sh, c := newShell(t)
	begin := func(topic string) (*job, io.Writer) {
		in, feed := io.Pipe()
		t.Cleanup(func() { feed.Close() })
		sh.run("topic create " + topic)
		producer := sh.start("produce "+topic+" --command-config "+sh.file("delivery.timeout.ms=3000"), in)
		fmt.Fprintln(feed, "first")
		require.Equal(t, "first\n", sh.run("consume "+topic+" --from-beginning --max-messages 1"))
		return producer, feed
	}
	producer, _ := begin("interrupted")
	producer.interrupt()
	require.EqualError(t, <-producer.done, "interrupted; 1 record stored")

	producer, feed := begin("cut-off")
	c.Stop(1)
	fmt.Fprintln(feed, "second")
	require.ErrorContains(t, <-producer.done, "was not acknowledged")
}

func TestProduceNamesTheRefusalBehindATimeout(t *testing.T) {
	sh, _ := newShell(t, tarntest.Set("client.quota.callback.static.storage.hard", "1000"))
	sh.run("topic create t")
	err := sh.exec(t.Context(), "produce t --command-config "+sh.file("delivery.timeout.ms=3000"), strings.NewReader("x\n"), io.Discard)
	require.Error(t, err)
	require.Regexp(t, `^line 1 was not acknowledged: .*storage quota: .*storage.hard=1000 \(NOT_ENOUGH_REPLICAS\)`, err.Error())
}

func TestProduceNamesTheThrottleBehindATimeout(t *testing.T) {
	sh, _ := newShell(t, tarntest.Set("client.quota.callback.static.produce", "1000"))
	sh.run("topic create t --config max.message.bytes=2000")
	input := strings.Repeat(strings.Repeat("x", 1500)+"\n", 300)
	for _, acks := range []string{"all", "1"} {
		config := sh.config("delivery.timeout.ms=3000\nacks=" + acks)
		sh.fails(input, "produce t"+config, "a quota throttled this client for")
	}
}
