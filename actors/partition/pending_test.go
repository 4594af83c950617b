package partition

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// scene is a leader's pending requests, and the answers that they have had.
type scene struct {
	pending
	answers []string
}

func (s *scene) write(offset batch.Offset, commit bool, deadline time.Time) {
	m := &msg.Append{Deadline: deadline}
	m.To = func(_ msg.Appended, err error) { s.answers = append(s.answers, fmt.Sprint(offset, " ", err)) }
	s.addAppend(m, producer.Written{Base: offset, Last: offset}, commit)
}

func (s *scene) answersAt(at standpoint) []string {
	s.answers = nil
	s.answerDue(at)
	return s.answers
}

func TestEachWriteIsAnsweredAsSoonAsWhatItWaitsForHasHappened(t *testing.T) {
	var s scene
	s.write(5, true, time.Time{})
	s.write(6, false, time.Time{})
	s.write(7, true, time.Time{})
	s.write(3, true, time.Time{}) // A producer's duplicate.

	require.Empty(t, s.answersAt(standpoint{highWatermark: 3, ceiling: 6, hasMinISR: true}))
	require.Equal(t, []string{"3 <nil>"}, s.answersAt(standpoint{highWatermark: 4, ceiling: 6, hasMinISR: true}))
	require.Equal(t, []string{"6 <nil>"}, s.answersAt(standpoint{highWatermark: 4, ceiling: 7, hasMinISR: true}))
	require.Equal(t, []string{"5 <nil>", "7 " + errISRLost.Error()}, s.answersAt(standpoint{highWatermark: 6, ceiling: 7}))
	require.False(t, s.hasAppends())
}

func TestWritesThatTimeOutOneAfterAnotherShareTheirSearches(t *testing.T) {
	const writes = 20_000
	var s scene
	began := time.Now()
	for i := range writes {
		s.write(batch.Offset(i), true, began.Add(time.Duration(i)*time.Second/writes))
	}
	searches := 0
	for now := began; !now.IsZero(); now = s.expire(now) {
		searches++
	}
	require.Len(t, s.answers, writes)
	require.LessOrEqual(t, searches, 1+int(time.Second/expiryInterval))
}

// BenchmarkAWriteBehindThoseThatWait should take the same time however many wait.
func BenchmarkAWriteBehindThoseThatWait(b *testing.B) {
	for _, waiting := range []batch.Offset{0, 20_000} {
		b.Run(fmt.Sprint(waiting), func(b *testing.B) {
			var p pending
			m := &msg.Append{}
			m.To = func(msg.Appended, error) {}
			for end := batch.Offset(0); end < waiting; end++ {
				p.addAppend(m, producer.Written{Last: end}, true)
			}
			for end := waiting; b.Loop(); end++ {
				p.addAppend(m, producer.Written{Last: end}, true)
				p.answerDue(standpoint{highWatermark: end + 1 - waiting, ceiling: replica.NoCeiling, hasMinISR: true})
			}
		})
	}
}
