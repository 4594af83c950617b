package commands

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func inUTF16(t *testing.T, text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestATextFileGivesTheSameRecordsHoweverItWasSaved(t *testing.T) {
	sh, _ := newShell(t)
	const clean = "Zürich:Ċ 😀\n:\nb: spaced \n" // In UTF-16, one byte of Ċ is a line feed's.
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":      clean,
		"crlf":       windows,
		"cr":         strings.ReplaceAll(clean, "\n", "\r"),
		"unfinished": strings.TrimSuffix(windows, "\r\n"),
		"blanks":     windows + " \r\n\r\n",
		"bom":        "\ufeff" + windows,
		"joined":     "\ufeff" + strings.Replace(windows, "\n", "\n\ufeff", 1),
		"utf-16le":   inUTF16(t, windows, unicode.LittleEndian, unicode.UseBOM),
		"utf-16be":   inUTF16(t, windows, unicode.BigEndian, unicode.UseBOM),
	} {
		sh.run("produce " + name + " --key-separator : " + sh.file(saved))
		sh.pipe(saved, "produce "+name+" --key-separator :")
		require.Equal(t, clean+clean, sh.run("consume "+name+" --from-beginning -e --key-separator :"), name)
	}
}

func TestProduceRefusesALineThatIsNotText(t *testing.T) {
	sh, _ := newShell(t)
	sh.fails("Bern\nZ\xfcrich\n", "produce t", "line 2 is not UTF-8 text")
	sh.fails(inUTF16(t, "Basel\r\n", unicode.LittleEndian, unicode.IgnoreBOM), "produce t", "line 1 holds a zero byte")
	sh.fails("\x1f\x8b\x08", "produce t", "--raw")
	require.Equal(t, "Bern\n", sh.run(consumeAll))
}

func TestEvenTheShortestLineIsSentAtOnce(t *testing.T) {
	sh, _ := newShell(t)
	sh.run("topic create t")
	in, feed := io.Pipe()
	producer := sh.start("produce t", in)
	fmt.Fprint(feed, "1\r")
	require.Equal(t, "1\n", sh.run("consume t --from-beginning --max-messages 1"))
	fmt.Fprint(feed, "\n2\r\n")
	require.NoError(t, feed.Close())
	require.NoError(t, <-producer.done)
	require.Equal(t, "1\n2\n", sh.run(consumeAll))
}
