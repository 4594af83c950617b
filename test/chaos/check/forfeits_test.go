package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// acknowledgeTiered sends "a b c", of which the first is known to be uploaded.
func (s *script) acknowledgeTiered() {
	s.acknowledge("a b c")
	s.add(history.Op{Kind: history.Uploaded, Offset: 1})
}

// becomeDiskless has a copied partition that holds "a" change its mode.
func (s *script) becomeDiskless() {
	s.acknowledge("a")
	s.add(history.Op{Kind: history.Uploaded, Offset: 1})
	s.add(history.Op{Kind: history.Changed, Value: "diskless"})
}

func (s *script) findTruncated(from, to int64) {
	s.add(history.Op{Kind: history.Trouble, Value: "read-error", From: from, Offset: to})
}

// commitTwiceAndLose commits offsets 1 and 2, and restores their log as far as the first.
func (s *script) commitTwiceAndLose() {
	s.commit(1, history.OK).HighWatermark = 10
	s.commit(2, history.OK).HighWatermark = 11
	s.add(history.Op{Kind: history.Restored, Offset: 10}).Topic = history.OffsetsTopic
	s.lose()
}

func TestALossMayTakeOnlyWhatWasNotUploaded(t *testing.T) {
	for name, test := range map[string]struct {
		flagged string
		plant   func(*script)
	}{
		"the tail is gone, and its reader notices": {"", func(s *script) {
			s.acknowledgeTiered()
			s.read("consumer", 0, "a b c")
			s.lose()
			s.findTruncated(1, 3)
			s.auditEras("a", "")
		}},
		"a reader is told that records are gone which are there": {"read-error", func(s *script) {
			s.acknowledgeTiered()
			s.lose()
			s.findTruncated(1, 3)
			s.auditEras("a b", "")
		}},
		"an uploaded record is gone": {"lost", func(s *script) { s.acknowledgeTiered(); s.lose(); s.auditEras("", "") }},
		"a record is gone that the report has": {"lost", func(s *script) {
			s.acknowledgeTiered()
			s.add(history.Op{Kind: history.Restored, Offset: 2})
			s.lose()
			s.auditEras("a", "")
		}},
		"there is a hole": {"lost skip", func(s *script) { s.acknowledgeTiered(); s.lose(); s.auditEras("a - c", "") }},
		"a record from after the loss is gone": {"lost", func(s *script) {
			s.acknowledgeTiered()
			s.lose()
			s.send("d", history.OK, gap)
			s.auditEras("a", "-")
		}},
		"a diskless record is gone": {"lost", func(s *script) {
			s.becomeDiskless()
			s.send("b", history.OK, 1)
			s.lose()
			s.auditEras("a", "")
		}},
		"a record is gone that came after the change back": {"", func(s *script) {
			s.becomeDiskless()
			s.add(history.Op{Kind: history.Change, Value: "classic"})
			s.send("b", history.OK, 1)
			s.lose()
			s.auditEras("a", "")
		}},
		"a commit that was not uploaded is gone": {"", func(s *script) { s.commitTwiceAndLose(); s.resume(1) }},
		"a commit that was restored is gone":     {"lost-commit", func(s *script) { s.commitTwiceAndLose(); s.resume(-1) }},
		"a commit is gone before the loss": {"lost-commit", func(s *script) {
			s.commit(1, history.OK)
			s.resume(-1)
			s.lose()
		}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.flagged, verdict(t, test.plant)) })
	}
}
