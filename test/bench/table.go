package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// subject is a broker and the kind of topic that it is given.
type subject string

const (
	kafka    subject = "Kafka"
	classic  subject = "Tarn, classic"
	diskless subject = "Tarn, diskless"
	// slowStore has storeDelay added to each request to the store.
	slowStore subject = "Tarn, diskless on a slow store"
	// These two have that store as well.
	tiered           subject = "Tarn, tiered on a slow store"
	classicWithStore subject = "Tarn, classic on a slow store"
)

func (s subject) mode() string {
	switch s {
	case diskless, slowStore:
		return "diskless"
	case tiered:
		return "tiered"
	}
	return "classic"
}

func (s subject) hasSlowStore() bool { return s == slowStore || s == tiered || s == classicWithStore }

func (s subject) hasStore() bool { return s == diskless || s.hasSlowStore() }

// metric names a measurement, with its unit.
type metric string

const (
	produceCPU      metric = "Broker CPU to produce (s/GiB)"
	produceRate     metric = "Produce throughput (MiB/s)"
	lz4CPU          metric = "Broker CPU to produce with lz4 (s/GiB before compression)"
	zstdCPU         metric = "Broker CPU to produce with zstd (s/GiB before compression)"
	replicatedCPU   metric = "Three replicas: all brokers' CPU to produce (s/GiB)"
	replicatedRate  metric = "Three replicas: produce throughput (MiB/s)"
	endToEndMedian  metric = "Three replicas: end to end at half of Kafka's throughput, median (ms)"
	endToEndTail    metric = "Three replicas: end to end at half of Kafka's throughput, 99th percentile (ms)"
	fetchCPU        metric = "Broker CPU to fetch (s/GiB)"
	tailCPU         metric = "Broker CPU for a consumer at the tail (s/GiB)"
	smallWindowRate metric = "Produce throughput with a linger of 5 ms and 20,000 records buffered (MiB/s)"
	fetchRate       metric = "Fetch throughput (MiB/s)"
	requestCPU      metric = "Broker CPU per one-record request (µs)"
	latencyMedian   metric = "Produce latency at 2,000 records/s, median (ms)"
	latencyTail     metric = "Produce latency at 2,000 records/s, 99th percentile (ms)"
	startTime       metric = "From an empty directory to serving (s)"
	idleMemory      metric = "Resident memory, idle (MiB)"
	loadedMemory    metric = "Resident memory, peak under load (MiB)"
	leaderKilled    metric = "Next write after `kill -9` of the leader (s)"
	quorumKilled    metric = "Next write after `kill -9` of a leader that also leads the quorum (s)"
	leaderSilenced  metric = "Next write after SIGSTOP of the leader (s)"

	compactorRate     metric = "Compactor on one core, MiB consolidated per CPU-second"
	compactorWallRate metric = "The same by the clock, while MinIO shares the cores (MiB/s)"
	compactorMemory   metric = "Compactor's resident memory, peak (MiB)"
	compactedGets     metric = "GETs per GiB of compacted records read"
	readerSlowdown    metric = "A producer's 99th percentile during that read ÷ without it"
	bucketGrowth      metric = "Bucket size after 480 s ÷ after 48 s"
	snapshotGrowth    metric = "Raft snapshot size after 480 s ÷ after 48 s"
	memoryGrowth      metric = "Broker's resident memory after 480 s ÷ after 48 s"
)

// row sets one of Tarn's figures beside Kafka's for the same metric, where there is one.
type row struct {
	group   string
	subject subject
	metric  metric
}

var rows = slices.Concat([]row{
	{"bulk", classic, produceCPU},
	{"bulk", classic, fetchCPU},
	{"bulk", classic, produceRate},
	{"bulk", classic, fetchRate},
	{"bulk", classic, loadedMemory},
	{"window", classic, smallWindowRate},
	{"compressed", classic, lz4CPU},
	{"compressed", classic, zstdCPU},
	{"queue", classic, shareCPU},
	{"request", classic, requestCPU},
	{"latency", classic, latencyMedian},
	{"latency", classic, latencyTail},
	{"start", classic, startTime},
	{"start", classic, idleMemory},
	{"replicated", classic, replicatedCPU},
	{"replicated", classic, replicatedRate},
	{"replicated", classic, endToEndMedian},
	{"replicated", classic, endToEndTail},
}, toolRows, []row{
	{"diskless", diskless, produceCPU},
	{"diskless", diskless, fetchCPU},
	{"diskless", diskless, produceRate},
	{"diskless", diskless, fetchRate},
	{"diskless", diskless, loadedMemory},
	{"tail", diskless, tailCPU},
}, memoryRows, bareRows, slowStoreRows, stallRows, downloadRows, producerRows(),
	tieredRows, tieredPutRows, switchRows, moveRows, growthRows(), changeRows, sequencerRows, upsertRows, []row{
		{"failover", classic, leaderKilled},
		{"failover", classic, quorumKilled},
		{"failover", classic, leaderSilenced},
		{"failover", diskless, leaderKilled},
		{"failover", diskless, quorumKilled},
		{"failover", diskless, leaderSilenced},
		{"compaction", diskless, compactorRate},
		{"compaction", diskless, compactorWallRate},
		{"compaction", diskless, compactorMemory},
		{"compaction", diskless, compactedGets},
		{"compaction", diskless, readerSlowdown},
		{"tables", diskless, queryableMedian},
		{"tables", diskless, queryableTail},
		{"tables", diskless, tableRate},
		{"tables", diskless, tableMemory},
		{"classic-table", classicWithStore, queryableMedian},
		{"classic-table", classicWithStore, queryableTail},
		{"steady", diskless, bucketGrowth},
		{"steady", diskless, snapshotGrowth},
		{"steady", diskless, memoryGrowth},
	}, manyTablesRows, quotaRows, lagRows, mirrorRows)

type series struct {
	subject subject
	metric  metric
}

func allGroups() (groups []string) {
	for _, r := range rows {
		if !slices.Contains(groups, r.group) {
			groups = append(groups, r.group)
		}
	}
	return groups
}

// result is a row with what was measured for it.
type result struct {
	row
	ours, theirs []float64
	target       *target
}

// judged is the ratio to Kafka, or the row's own figure where Kafka has none.
func (r result) judged() float64 {
	if r.target != nil && r.target.always {
		return slices.Max(r.ours)
	}
	if len(r.theirs) == 0 {
		return median(r.ours)
	}
	return median(r.ours) / median(r.theirs)
}

func (b *bench) results() (results []result) {
	targets := targets()
	for _, r := range rows {
		measured := result{row: r, ours: b.samples[series{r.subject, r.metric}], theirs: b.samples[series{kafka, r.metric}]}
		if len(measured.ours) == 0 || !slices.Contains(b.groups, r.group) {
			measured.ours, measured.theirs = b.kept.Rows[r.key()].Ours, b.kept.Rows[r.key()].Theirs
		}
		if t, ok := targets[series{r.subject, r.metric}]; ok {
			measured.target = &t
		}
		if len(measured.ours) > 0 {
			results = append(results, measured)
		}
	}
	return results
}

func (b *bench) printTable(w io.Writer) {
	fmt.Fprintf(w, "\n%s. Medians, with the range in brackets.\n\n", b.setting())
	fmt.Fprintf(w, "| Measure | Tarn's topic | Tarn | Kafka %s | Tarn ÷ Kafka | Target |\n", peers.KafkaVersion)
	fmt.Fprintln(w, "| --- | --- | ---: | ---: | ---: | --- |")
	for _, r := range b.results() {
		var ratio, verdict string
		if len(r.theirs) > 0 {
			ratio = figure(r.judged())
		}
		if r.target != nil {
			verdict = r.target.verdict(r.judged())
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s |\n", r.metric, r.subject.mode(), summary(r.ours), summary(r.theirs), ratio, verdict)
	}
}

func (b *bench) setting() string {
	return fmt.Sprintf("`-size %d -rounds %d` on %s", b.sizeMiB, b.rounds, machine())
}

func summary(samples []float64) string {
	switch len(samples) {
	case 0:
		return ""
	case 1:
		return figure(samples[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(median(samples)), figure(slices.Min(samples)), figure(slices.Max(samples)))
}

// figure rounds to three digits, but to no less than a whole unit and no more than a thousandth.
func figure(value float64) string {
	decimals := 2 - math.Floor(math.Log10(math.Abs(value)))
	return fmt.Sprintf("%.*f", int(min(max(decimals, 0), 3)), value)
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

// quantile interpolates between the two nearest samples.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return below + fraction*(above-below)
}

func machine() string {
	model := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			model = cpus[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores (%s), %s", runtime.NumCPU(), model, runtime.Version())
}
