package main

import (
	"math"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/settings"
)

// goPercent is the part of the process's memory that Go's runtime gets. The rest is for the program's
// text, mapped files and sockets.
const goPercent = 75

// presetMemory gives one of the process's nodes its share of GOMEMLIMIT or the container's limit.
func presetMemory(defaults map[string]string, nodes int) map[string]string {
	memory := debug.SetMemoryLimit(-1)
	if container, err := memlimit.FromCgroup(); err == nil && container < uint64(memory) { // An error means that none is known.
		memory = int64(container)
	}
	if memory < math.MaxInt64 {
		defaults[settings.TarnMemoryBytes.Name()] = strconv.FormatInt(max(memory/int64(nodes), settings.MinMemoryBytes), 10)
	}
	return defaults
}

// limitMemory makes the garbage collector keep within the nodes' memory, unless GOMEMLIMIT has spoken.
func limitMemory(values *settings.Values, nodes int, log zerolog.Logger) {
	paceCollector()
	memory := settings.TarnMemoryBytes.Of(values)
	if memory == 0 {
		return
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(min(memory/100*goPercent, math.MaxInt64/int64(nodes)) * int64(nodes))
	}
	log.Info().Int64("mib", memory>>20).Msg("budgets are fitted to tarn.memory.bytes")
}
