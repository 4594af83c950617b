package commands

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// deleteBefore deletes the first records of partition 0 of topic t.
func (sh shell) deleteBefore(offset int64) {
	offsets := kadm.Offsets{}
	offsets.AddOffset("t", 0, offset, -1)
	deleted, err := kadm.NewClient(sh.client()).DeleteRecords(sh.t.Context(), offsets)
	require.NoError(sh.t, err)
	require.NoError(sh.t, deleted.Error())
}

func TestAGroupIsToldOfRecordsThatWentBeforeItReadThem(t *testing.T) {
	inBothModes(t, "", func(t *testing.T, sh shell) {
		sh.pipe("0\n1\n2\n3\n4\n", "produce t")
		for _, group := range []string{"ends", "follows", "late"} {
			sh.run("consume t --from-beginning --max-messages 1 --group " + group)
		}
		sh.deleteBefore(3)
		const remark = "tarn: offsets 1 to %d of t-0 were deleted before they were read\n"
		require.Equal(t, fmt.Sprintf(remark, 2)+"3\n4\n", sh.run("consume t -e --group ends"))
		require.Equal(t, fmt.Sprintf(remark, 2)+"3\n", sh.run("consume t --max-messages 1 --group follows"))
		require.Equal(t, "3\n4\n", sh.run(consumeAll+" --group new"), "it was owed nothing")
		sh.deleteBefore(5)
		require.Equal(t, fmt.Sprintf(remark, 4), sh.run("consume t -e --group late"))
		require.Empty(t, sh.run("consume t -e --group ends"))
	})
}

// slowReader takes a command's output, and does something else before the first of it.
type slowReader struct {
	text      bytes.Buffer
	once      sync.Once
	meanwhile func()
}

func (r *slowReader) Write(p []byte) (int, error) {
	r.once.Do(r.meanwhile)
	return r.text.Write(p)
}

func TestAConsumerSaysWhenDeletionOvertakesIt(t *testing.T) {
	const records = 12 // Each fills a fetch, and the client is at most one fetch ahead.
	t.Parallel()
	for name, start := range map[string]int64{"some are left": records - 1, "none is left": records} {
		t.Run(name, func(t *testing.T) {
			sh, _ := newShell(t)
			sh.pipe(strings.Repeat(strings.Repeat("x", 900_000)+"\n", records), "produce t")
			out := &slowReader{meanwhile: func() { sh.deleteBefore(start) }}
			require.NoError(t, sh.exec(t.Context(), consumeAll, nil, out))
			printed := strings.ReplaceAll(out.text.String(), "x", "")
			before := strings.Index(printed, "tarn: ") // Only a line feed is left of each record.
			remark := fmt.Sprintf("tarn: offsets %d to %d of t-0 were deleted before they were read\n", before, start-1)
			require.Equal(t, strings.Repeat("\n", max(before, 0))+remark+strings.Repeat("\n", int(records-start)), printed)
		})
	}
}
