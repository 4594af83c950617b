package lab

import (
	"fmt"
	"maps"
	"time"

	"github.com/tarnlog/tarn/test/chaos/skew"
)

// LongestJump is less than the default retention of records, offsets and transactional ids, which a broker
// that is further ahead rightly applies. It is more than the age at which a table's files count as orphans.
const LongestJump = 4 * 24 * time.Hour

// beyondAnyJump has the other limits that Kafka too measures by a broker's wall clock. With the defaults, a
// broker that is an hour behind refuses records, and one that is a day ahead forgets its producers.
var beyondAnyJump = map[string]string{
	"log.message.timestamp.after.max.ms": fmt.Sprint((3 * LongestJump).Milliseconds()),
	"producer.id.expiration.ms":          fmt.Sprint((3 * LongestJump).Milliseconds()),
}

func (n *Node) clockPath() string { return n.volume + ".clock" }

// giveClocks gives each node a wall clock of its own, which outlasts its restarts.
func (l *Lab) giveClocks() (err error) {
	if !l.config.Clocks {
		return nil
	}
	for _, n := range l.Members() {
		n.clock, err = skew.Open(n.clockPath())
		if err != nil {
			return err
		}
		maps.Copy(n.settings, beyondAnyJump)
		n.settings["log.retention.check.interval.ms"] = "1000" // So that a check meets most jumps.
	}
	return nil
}

// SetClock puts a node's wall clock ahead of the machine's, or with a negative offset behind it. Any
// goroutine may call it, in a lab with Config.Clocks.
func (n *Node) SetClock(offset time.Duration) error {
	if n.clock == nil || !n.clock.Followed() {
		return fmt.Errorf("%s does not follow its clock: leave out --binary, and the harness builds one that does", n)
	}
	n.clock.Set(offset)
	return nil
}
