package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default Go lets as much garbage gather as there is live memory. Most of a busy broker's is the cache and other
// buffers of records, which cost a collection nothing because they hold no pointers. So the allowance goes by the memory
// that a collection does have to scan.
const (
	leastGarbageBytes = 48 << 20
	garbagePerScanned = 3
	leastGCPercent    = 10
	usualGCPercent    = 100
)

// paceCollector sets the allowance for garbage after each collection from now on, unless GOGC has spoken.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		repace(struct{}{})
	}
}

func repace(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), repace, struct{}{}) // It is garbage at once, so the next collection calls back.
}

func gcPercent(liveBytes, scannedBytes uint64) int {
	garbageBytes := max(garbagePerScanned*scannedBytes, leastGarbageBytes)
	return int(min(max(100*garbageBytes/max(liveBytes, 1), leastGCPercent), usualGCPercent))
}
