package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

const producerIDBlock = 1000

// producerIDs is a broker's stock of ids. It is filled ahead of need, so that producers can start
// while there is no quorum.
type producerIDs struct {
	stock     []int64
	waiting   []*msg.NewProducerID
	reserving bool
}

func (c *controller) issueProducerIDs() {
	ids := &c.ids
	for len(ids.waiting) > 0 && len(ids.stock) > 0 {
		ids.waiting[0].Answer(ids.stock[0], nil)
		ids.waiting, ids.stock = ids.waiting[1:], ids.stock[1:]
	}
	if ids.reserving || len(ids.stock) > producerIDBlock/2 {
		return
	}
	ids.reserving = true
	c.proposeThen(&metadata.ReserveProducerIDs{Count: producerIDBlock}, func(first any, err error) {
		if ids.reserving = false; err != nil {
			for _, request := range ids.waiting {
				request.Fail(refusal.New(kerr.CoordinatorLoadInProgress, "no producer id can be reserved: %v", err))
			}
			ids.waiting = nil
			return
		}
		for i := range int64(producerIDBlock) {
			ids.stock = append(ids.stock, first.(int64)+i)
		}
		c.issueProducerIDs()
	})
}
