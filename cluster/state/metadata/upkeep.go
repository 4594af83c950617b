package metadata

// The methods in this file find the work that the controller does unasked.

// Imbalanced lists the partitions whose preferred replica is in sync but does not lead.
func (im *Image) Imbalanced() []PartitionID {
	return classicWhere(im.Topics, func(_ *Topic, p *Partition) bool {
		return p.Leader != p.Replicas[0] && p.ISR.Has(p.Replicas[0]) && !p.Reassigning()
	})
}

// Stranded lists the partitions that have a live replica and no leader, in the topics that allow
// an unclean election. It leaves out those whose clean election only awaits reports on their way.
func (im *Image) Stranded(allowed func(*Topic) bool) []PartitionID {
	return classicWhere(im.index.unsettled, func(topic *Topic, p *Partition) bool {
		if p.Leader != NoNode {
			return false
		}
		live := p.Replicas.Where(func(id NodeID) bool { return im.CanServe(p, id) })
		imminent := len(p.Eligible) == 0 && len(p.Unclean) > 0 && len(p.Unclean.Without(live...)) == 0
		return len(live) > 0 && !imminent && allowed(topic)
	})
}

// Growth returns the moves that give topics with a GrowTo the replicas that there are brokers for.
func (im *Image) Growth() (moves []Move) {
	live := im.LiveBrokers()
	for _, id := range classicWhere(im.index.unsettled, func(topic *Topic, p *Partition) bool {
		return len(p.Replicas) < topic.GrowTo && !p.Reassigning() && im.CheckReplicas(p.Replicas) == nil
	}) {
		replicas := im.Partition(id).Replicas
		turn := int(id.Index) % max(len(live), 1)
		target := im.Extend(replicas, append(live[turn:len(live):len(live)], live[:turn]...), im.Topics.Get(id.Topic).GrowTo)
		if len(target) > len(replicas) {
			// Rotating the order spreads the preferred leaders, which all were on the first broker.
			turn = int(id.Index) % len(target)
			moves = append(moves, Move{Partition: id, Target: target[turn:].With(target[:turn]...)})
		}
	}
	return moves
}

func classicWhere(topics ByTopic[*Topic], match func(*Topic, *Partition) bool) (ids []PartitionID) {
	for topic := range topics.Values() {
		for id, p := range topic.Classic() {
			if match(topic, p) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
