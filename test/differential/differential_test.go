//go:build differential

package differential

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 1, "how many seeds to run")
	trace     = flag.Bool("show", false, "log each request, and Kafka's reply")
)

type scenario struct {
	name string
	play func(*session)
}

// scenarios run at the same time, each with names of its own.
var scenarios = []scenario{
	{"cluster", clusterScenario}, {"replicas", replicasScenario}, {"quotas", quotasScenario}, {"users", usersScenario},
	{"delegation", delegationScenario}, {"loggers", loggersScenario},
	{"topics", topicsScenario}, {"metadata", metadataScenario}, {"configs", configsScenario},
	{"produce", produceScenario}, {"idempotence", idempotenceScenario}, {"log", logScenario},
	{"fetch", fetchScenario}, {"sessions", sessionsScenario},
	{"offsets", offsetsScenario}, {"groups", groupsScenario}, {"static", staticMembersScenario},
	{"consumers", consumersScenario}, {"heartbeats", heartbeatsScenario}, {"migration", migrationScenario},
	{"queue", queueScenario}, {"share-sessions", shareSessionsScenario}, {"share-groups", shareGroupsScenario}, {"share-state", shareStateScenario},
	{"threads", threadsScenario}, {"streams", streamsScenario},
	{"transactions", transactionsScenario}, {"coordinator", coordinatorScenario},
	{"zombies", zombiesScenario}, {"members", membersScenario}, {"markers", markersScenario},
}

// expiry runs alone, since it makes the brokers forget every producer.
var expiry = scenario{"expiry", expiryScenario}

func TestTarnAnswersAsKafkaDoes(t *testing.T) {
	r := &run{
		name: strconv.FormatInt(time.Now().UnixMilli(), 36), allowances: loadAllowances(t),
		compared: map[[2]int16]int{}, used: map[*allowance]bool{}, unlisted: map[string]*finding{},
	}
	var advertised []kmsg.ApiVersionsResponseApiKey
	unfinished := 0
	for _, d := range []deployment{plaintext(), withACLs(), withTieredKafka()} {
		unfinished++
		t.Run(d.name, func(t *testing.T) {
			r.brokers, r.served = d.start(t), map[int16][]int16{}
			s := r.newSession(t, "start", 0)
			if advertised = s.learnVersions(); d.user != "" {
				s.allowEverything()
			}
			s.awaitCoordinators()
			s.probeRetiredVersions(advertised)
			if r.play(t, d) {
				unfinished--
			}
		})
	}
	r.report(t)
	if unfinished > 0 || *modes != allModes {
		t.Log("not every scenario ran to its end in every mode, so coverage and unused rows are not checked")
		return
	}
	r.checkComplete(t, advertised)
}

// play runs a deployment's scenarios for each seed, and reports whether all of them ran to their end.
func (r *run) play(t *testing.T, d deployment) bool {
	together, alone := slices.Concat(scenarios, d.scenarios), []scenario{expiry}
	if d.kafkaTiers {
		together, alone = d.scenarios, nil
	}
	var played sync.WaitGroup
	var finished atomic.Uint64
	play := func(scenario scenario, seed uint64) {
		t.Run(fmt.Sprintf("%s-%d", scenario.name, seed), func(t *testing.T) {
			scenario.play(r.newSession(t, scenario.name, seed))
			finished.Add(1)
		})
	}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		for _, scenario := range together {
			played.Go(func() { play(scenario, seed) })
		}
		played.Wait()
		for _, scenario := range alone {
			play(scenario, seed)
		}
	}
	return finished.Load() == *seeds*uint64(len(together)+len(alone))
}

// run is what all scenarios share.
type run struct {
	name       string
	brokers    []broker
	allowances []*allowance
	served     map[int16][]int16

	verifying sync.Mutex // Held while Kafka has a request that it verifies.

	mu       sync.Mutex
	compared map[[2]int16]int // By key and version.
	used     map[*allowance]bool
	unlisted map[string]*finding
}

// finding is a difference that is not listed, with all its repetitions.
type finding struct {
	first    string
	modes    map[string]bool
	versions map[int16]bool
}

// learnVersions fills in the versions that both serve, and returns those that Tarn advertises.
func (s *session) learnVersions() []kmsg.ApiVersionsResponseApiKey {
	var advertised [][]kmsg.ApiVersionsResponseApiKey
	await(s, "versions", kmsg.NewPtrApiVersionsRequest(), func(r *kmsg.ApiVersionsResponse) bool {
		advertised = append(advertised, r.ApiKeys)
		return true
	})
	for _, other := range advertised[2:] {
		require.Equal(s.t, advertised[1], other)
	}
	for _, ours := range advertised[1] {
		for _, theirs := range advertised[0] {
			for v := max(ours.MinVersion, theirs.MinVersion); ours.ApiKey == theirs.ApiKey && v <= min(ours.MaxVersion, theirs.MaxVersion); v++ {
				if ours.ApiKey != int16(kmsg.Produce) || v >= 3 { // Both advertise older ones, and neither takes them.
					s.served[ours.ApiKey] = append(s.served[ours.ApiKey], v)
				}
			}
		}
	}
	return advertised[1]
}

// awaitCoordinators has both internal topics created and all their partitions loaded.
func (s *session) awaitCoordinators() {
	for _, key := range []string{"a", "b"} { // One for each partition.
		key = namespace + key
		await(s, "a group's coordinator", findCoordinator(0, key), succeeded)
		await(s, "a transaction's coordinator", findCoordinator(1, key), succeeded)
		await(s, "the groups to load", fetchOffsets(key), succeeded)
		await(s, "the transactions to load", initProducer(&key, noProducer), succeeded)
	}
}

// probeRetiredVersions sends an empty request at each version that Tarn advertises and Kafka lacks.
func (s *session) probeRetiredVersions(advertised []kmsg.ApiVersionsResponseApiKey) {
	for _, api := range advertised {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			request := kmsg.RequestForKey(api.ApiKey)
			if api.ApiKey == int16(kmsg.Produce) {
				request = produce(nil, s.absentTopic(), 0, nil)
			}
			if !slices.Contains(s.served[api.ApiKey], version) {
				s.at(version, "a retired version", request)
			}
		}
	}
}

var varying = regexp.MustCompile(`\[[\d' ]+\]|\d{9,}`)

// judge books one comparison.
func (r *run) judge(t *testing.T, mode, label string, request kmsg.Request, reply kmsg.Response, mismatches []mismatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name, version := kmsg.NameForKey(request.Key()), request.GetVersion()
	if r.compared[[2]int16{request.Key(), version}]++; *trace {
		t.Logf("%s, %s: %s\n  Kafka: %s\n  %s differs in: %v", name, label, brief(request), brief(reply), mode, mismatches)
	}
	for _, m := range mismatches {
		d, listed := difference{name, mode, label, version, m}, false
		for _, a := range r.allowances {
			if a.covers(d) {
				r.used[a], listed = true, true
			}
		}
		if listed {
			continue
		}
		row := fmt.Sprintf("%s | %s | %s", name, label, varying.ReplaceAllString(fmt.Sprintf("%s | %.80s | %.80s", m.field, m.kafka, m.tarn), ""))
		if r.unlisted[row] == nil {
			r.unlisted[row] = &finding{t.Name(), map[string]bool{}, map[int16]bool{}}
		}
		r.unlisted[row].modes[mode], r.unlisted[row].versions[version] = true, true
	}
}

func brief(message any) string {
	text, _ := json.Marshal(message) // Only a NaN cannot be shown.
	return fmt.Sprintf("%.1500s", strings.ReplaceAll(string(text), `,"UnknownTags":{}`, ""))
}

func (r *run) report(t *testing.T) {
	var rows []string
	for _, row := range slices.Sorted(maps.Keys(r.unlisted)) {
		f := r.unlisted[row]
		rows = append(rows, fmt.Sprintf("%s | versions %v, %v, first in %s", row,
			slices.Sorted(maps.Keys(f.versions)), slices.Sorted(maps.Keys(f.modes)), f.first[len(t.Name()):]))
	}
	if len(rows) > 0 {
		t.Errorf("docs/contributing/allowances.md does not list these (request | case | field | Kafka | Tarn):\n%s", strings.Join(rows, "\n"))
	}
	total := 0
	for _, count := range r.compared {
		total += count
	}
	t.Logf("compared %d pairs of replies, at %d versions of requests", total, len(r.compared))
}

func (r *run) checkComplete(t *testing.T, advertised []kmsg.ApiVersionsResponseApiKey) {
	for _, api := range advertised {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			if r.compared[[2]int16{api.ApiKey, version}] == 0 {
				t.Errorf("Tarn advertises %s %d, which no scenario sent", kmsg.NameForKey(api.ApiKey), version)
			}
		}
	}
	for _, a := range r.allowances {
		if !r.used[a] {
			t.Errorf("docs/contributing/allowances.md:%d lists a difference that was not seen", a.line)
		}
	}
}
