package main

import (
	"fmt"
	"math"
)

// target bounds a row's ratio to Kafka, or its own figure where Kafka has none.
type target struct {
	limit   float64
	atLeast bool
	always  bool // The highest round counts, not the median.
}

func atMost(limit float64) target  { return target{limit: limit} }
func atLeast(limit float64) target { return target{limit: limit, atLeast: true} }

func targets() map[series]target {
	all := map[series]target{
		{classic, produceCPU}: atMost(0.5), {classic, replicatedCPU}: atMost(0.5),
		{classic, toolProduceCPU}: atMost(0.5), {classic, toolReplicatedCPU}: atMost(0.5),
		{classic, lz4CPU}: atMost(0.8), {classic, zstdCPU}: atMost(0.8),
		{classic, fetchCPU}: atMost(1), {classic, toolFetchCPU}: atMost(1),
		{classic, requestCPU}: atMost(0.5), {classic, toolRequestCPU}: atMost(0.5),
		{classic, produceRate}: atLeast(1), {classic, fetchRate}: atLeast(1), {classic, replicatedRate}: atLeast(1),
		{classic, shareCPU}:     atMost(0.5),
		{classic, endToEndTail}: atMost(0.7),
		{classic, idleMemory}:   atMost(0.2), {classic, loadedMemory}: atMost(0.2), {classic, startTime}: atMost(0.1),

		{classic, smallWindowRate}: atLeast(1), {classic, logOverBare}: atMost(1.5),

		{diskless, walOverBare}: atMost(1.25), {diskless, walRateOverBare}: atLeast(0.8),
		{diskless, produceCPU}: atMost(0.9), {diskless, fetchCPU}: atMost(1.3), {diskless, tailCPU}: atMost(1),
		{diskless, freeMemory}: atMost(500), {diskless, tableAtLimit}: atMost(limitMiB), {diskless, crowdedAtLimit}: atMost(limitMiB),
		{slowStore, stalledAck}: atMost(2), {slowStore, stalledEndToEnd}: atMost(2), {slowStore, stalledRequests}: atMost(1.05),
		{slowStore, quietTailBytes}: atMost(10), {slowStore, quietTailGets}: atMost(2),
		{slowStore, oneOfManyBytes}: atMost(10), {slowStore, smallGroupGets}: atMost(50),
		{slowStore, sparseAck}: atMost(20), {slowStore, loadedAck}: atMost(50), {slowStore, elsewhere}: atMost(20),
		{slowStore, idempotentAck}: atMost(50), {slowStore, untunedShare}: atLeast(4),
		{slowStore, putsPerGiB}: atMost(160), {slowStore, idleRequests}: atMost(0), {slowStore, tailingGets}: {limit: 1, always: true},

		{tiered, tieredSlowdown}: atMost(1.2), {tiered, uploadedCPU}: atMost(1),
		{tiered, loadedPuts}: atMost(24), {tiered, quietPuts}: atMost(1), {tiered, idlePuts}: atMost(0),
		{classicWithStore, toDisklessPause}: atMost(2), {classicWithStore, toClassicPause}: atMost(2), {classicWithStore, failedSends}: atMost(0),
		{tiered, movedShare}: atMost(2), {classicWithStore, queryableTail}: atMost(25),

		{classic, mirrorCPU}: atMost(0.333), {classic, promotionTime}: atMost(5),

		{diskless, topicChange}: atMost(1.5), {diskless, isrChange}: atMost(1.5), {diskless, tableChange}: atMost(1.5),
		{diskless, crowdedIdling}: atMost(1),

		{diskless, upsertRate}: atLeast(50_000), {diskless, upsertMemory}: atMost(512),
		{diskless, upsertQueryable}: atMost(15), {diskless, upsertScan}: atMost(2),
		{diskless, tableRate}: atLeast(40), {diskless, manyTablesMemory}: atMost(512),
		{diskless, manyTablesGrowth}: atMost(1.1), {diskless, manyTablesFreshness}: atMost(15),
	}
	for _, s := range []subject{classic, diskless} {
		for _, d := range dimensions {
			all[series{s, d.cpu}], all[series{s, d.memory}], all[series{s, d.restart}] = atMost(1.5), atMost(10), atMost(10)
		}
		all[series{s, idleCPU}] = atMost(3)
	}
	return all
}

// used returns the share of what the target allows that a figure takes. Above 1 it is missed.
func (t target) used(value float64) float64 {
	switch {
	case t.atLeast:
		return t.limit / math.Max(value, 0)
	case value <= 0:
		return 0
	}
	return value / t.limit
}

func (t target) verdict(value float64) string {
	sign, outcome := "≤", "met"
	if t.atLeast {
		sign = "≥"
	}
	if t.used(value) > 1 {
		outcome = "**missed**"
	}
	return fmt.Sprintf("%s %v, %s", sign, t.limit, outcome)
}
