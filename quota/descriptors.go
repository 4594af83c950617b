package quota

import (
	"math"
	"syscall"
)

// fixedDescriptors is enough for all whose number does not grow with clients or partitions: raft and
// its links, the fetchers, the object store's connections, and work on logs in the background.
const fixedDescriptors = 320

// DescriptorShares divides a process's file descriptors, so that no one use can run the others out.
type DescriptorShares struct {
	// Connections counts Kafka connections. Each takes two descriptors: its socket, and a segment that it
	// may be sending from when Logs has none to spare.
	Connections int
	// Logs counts the segment files that are open for writing or are being sent from.
	Logs int
	// HTTP counts HTTP connections.
	HTTP int
	// Syncs counts the fsyncs and truncations that requests are waiting for.
	Syncs int
	// Rest is left for everything else.
	Rest int
}

// ShareDescriptors divides a limit.
func ShareDescriptors(limit int) DescriptorShares {
	shares := DescriptorShares{
		Connections: limit / 4,
		HTTP:        max(limit/32, 1),
		Syncs:       max(limit/32, 1),
		Rest:        min(fixedDescriptors, limit/16*5),
	}
	shares.Logs = limit - 2*shares.Connections - shares.HTTP - shares.Syncs - shares.Rest
	return shares
}

// ProcessDescriptors divides this process's ulimit -n.
func ProcessDescriptors() DescriptorShares {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return ShareDescriptors(math.MaxInt32)
	}
	return ShareDescriptors(int(min(files.Cur, math.MaxInt32)))
}
