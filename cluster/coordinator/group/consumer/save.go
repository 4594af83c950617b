package consumer

import (
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// save is group.Group's Save, after raising the epoch if members have changed.
func (c *membership) save(done func(error)) {
	if c.outdated {
		c.refresh()
	}
	c.host.Save(c, done)
}

func (c *membership) saveAndReply(ticket journal.Ticket, result any) {
	c.save(func(err error) {
		if err != nil {
			result = nil
		}
		c.host.Reply(ticket, result, err)
	})
}

// TakeChanges implements group.Savable.
func (c *membership) TakeChanges() []journal.Record {
	return records.TakeChanges(c.host, c.dirty, c.encodeValue)
}
