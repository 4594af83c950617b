package metadata

import "slices"

// allZones is the zone of a client that names none, and the key of OwnerOrder that has every live broker.
const allZones = ""

// orderedBrokers returns a zone's live brokers, in an order that differs as little as it can from its OwnerOrder.
// The last broker takes the place of one that has gone, and those that are new come at the end, by id.
func (im *Image) orderedBrokers(zone string) NodeSet {
	belongs := func(id NodeID) bool { return im.IsLive(id) && (zone == allZones || im.Nodes[id].Rack == zone) }
	order := slices.Clone(im.OwnerOrder[zone])
	for position := len(order) - 1; position >= 0; position-- {
		if !belongs(order[position]) {
			order[position] = order[len(order)-1]
			order = order[:len(order)-1]
		}
	}
	for _, node := range im.SortedNodes() {
		if belongs(node.ID) && !order.Has(node.ID) {
			order = append(order, node.ID)
		}
	}
	return order
}

// noteOwnersChanged follows a change of the live brokers, or of the rule by which they share diskless partitions.
func (d *draft) noteOwnersChanged() {
	if len(d.Brokers()) > 1 {
		d.OwnersChanged = d.raftIndex
	}
	d.reorderOwners()
}

func (d *draft) reorderOwners() {
	if d.Format() < Format2 {
		return
	}
	orders := map[string]NodeSet{}
	for _, node := range d.LiveBrokers() {
		for _, zone := range []string{allZones, node.Rack} {
			if orders[zone] == nil {
				orders[zone] = d.orderedBrokers(zone)
			}
		}
	}
	d.OwnerOrder = orders
	if len(orders) == 0 { // As a snapshot would restore it.
		d.OwnerOrder = nil
	}
}
