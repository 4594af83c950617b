package assignor

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// pool is the topics that have one set of subscribers. For balance, its partitions are all alike.
type pool struct {
	topics []Topic
	seats  []*seat
}

// seat is a member's place in a pool.
type seat struct {
	pool   *pool
	member *sharer
	held   []Partition // Those that it had before come first, and so leave last.
}

type sharer struct {
	seats   []*seat
	load    int
	settled bool // No hand-over from it can improve the balance.
}

// Uniform makes the shares as equal as the subscriptions allow: no chain of hand-overs leads from a
// member to one that has two partitions fewer. Partitions stay where they were unless balance needs
// them elsewhere; with equal subscriptions, as few move as is possible.
func Uniform(members []Member) [][]Partition {
	sharers := make([]*sharer, len(members))
	for i := range sharers {
		sharers[i] = new(sharer)
	}
	pools := seatAll(members, sharers)
	kept := keepPrevious(members, sharers)
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(len(a.seats), len(b.seats)) })
	for _, p := range pools {
		p.dealRest(kept)
	}
	for busiest := busiestOf(sharers); busiest != nil; busiest = busiestOf(sharers) {
		busiest.shed()
	}

	shares := make([][]Partition, len(members))
	for i, s := range sharers {
		for _, place := range s.seats {
			shares[i] = append(shares[i], place.held...)
		}
	}
	return sortEach(shares)
}

func seatAll(members []Member, sharers []*sharer) (pools []*pool) {
	bySubscribers := map[string]*pool{}
	for _, a := range audiences(members) {
		var key []byte
		for _, member := range a.members {
			key = binary.AppendUvarint(key, uint64(member))
		}
		p := bySubscribers[string(key)]
		if p == nil {
			p = new(pool)
			bySubscribers[string(key)], pools = p, append(pools, p)
			for _, member := range a.members {
				place := &seat{pool: p, member: sharers[member]}
				p.seats, place.member.seats = append(p.seats, place), append(place.member.seats, place)
			}
		}
		p.topics = append(p.topics, a.Topic)
	}
	return pools
}

// keepPrevious gives members back what they had and may still have, and returns all that.
func keepPrevious(members []Member, sharers []*sharer) map[Partition]bool {
	type home struct {
		place      *seat
		partitions int32
	}
	kept, homes := map[Partition]bool{}, map[[16]byte]home{}
	for i, member := range members {
		clear(homes)
		for _, place := range sharers[i].seats {
			for _, topic := range place.pool.topics {
				homes[topic.ID] = home{place, topic.Partitions}
			}
		}
		for _, p := range member.Previous {
			if h := homes[p.Topic]; p.Index >= 0 && p.Index < h.partitions && !kept[p] {
				kept[p] = true
				h.place.take(p)
			}
		}
	}
	return kept
}

// dealRest gives each partition that nobody kept to the subscriber that has fewest.
func (p *pool) dealRest(kept map[Partition]bool) {
	for _, topic := range p.topics {
		for index := range topic.Partitions {
			if partition := (Partition{topic.ID, index}); !kept[partition] {
				slices.MinFunc(p.seats, func(a, b *seat) int { return a.member.load - b.member.load }).take(partition)
			}
		}
	}
}

func (s *seat) take(p Partition) {
	s.held = append(s.held, p)
	s.member.load++
}

func (s *seat) giveUp() Partition {
	last := s.held[len(s.held)-1]
	s.held = s.held[:len(s.held)-1]
	s.member.load--
	return last
}

func busiestOf(sharers []*sharer) (busiest *sharer) {
	for _, s := range sharers {
		if !s.settled && (busiest == nil || s.load > busiest.load) {
			busiest = s
		}
	}
	return busiest
}

// shed passes one partition's worth of load from the busiest member to the idlest that a chain of
// hand-overs reaches, by the shortest chain. If that would not help, it would not from any member
// reached either, so they are all settled.
func (s *sharer) shed() {
	giver := map[*pool]*seat{} // Who would put a partition into each pool.
	taker := map[*sharer]*seat{s: nil}
	reached, idlest := []*sharer{s}, s
	for i := 0; i < len(reached); i++ {
		for _, from := range reached[i].seats {
			if len(from.held) == 0 || giver[from.pool] != nil {
				continue
			}
			giver[from.pool] = from
			for _, to := range from.pool.seats {
				if _, seen := taker[to.member]; !seen && !to.member.settled {
					taker[to.member], reached = to, append(reached, to.member)
					if to.member.load < idlest.load {
						idlest = to.member
					}
				}
			}
		}
	}
	if s.load-idlest.load < 2 {
		for _, each := range reached {
			each.settled = true
		}
		return
	}
	for to := taker[idlest]; to != nil; to = taker[giver[to.pool].member] {
		to.take(giver[to.pool].giveUp())
	}
}
