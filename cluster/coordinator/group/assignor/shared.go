package assignor

// Shared is the assignor of share groups, whose members may have a partition in common. Every subscriber of a topic
// gets some of its partitions, and every partition has as many members as the others, and as few as that allows.
func Shared(members []Member) [][]Partition {
	shares := make([][]Partition, len(members))
	dealt := 0 // It runs on from topic to topic, so that the same members do not get every odd partition.
	for _, a := range audiences(members) {
		sharers := (len(a.members) + int(a.Partitions) - 1) / int(a.Partitions)
		for index := range a.Partitions {
			for range sharers {
				member := a.members[dealt%len(a.members)]
				shares[member] = append(shares[member], Partition{a.ID, index})
				dealt++
			}
		}
	}
	return sortEach(shares)
}
