package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const groupMembers = 2

func logWorkloads() []Workload {
	classic := Topic{Name: "classic", Partitions: 3}
	synced := Topic{Name: fault.SyncedPrefix, Partitions: 1, Configs: map[string]string{"flush.messages": "1"}}
	diskless := Topic{Name: "diskless", Partitions: 3, Diskless: true}
	tiered := Topic{Name: "tiered", Partitions: 1, Tiered: true}
	changing := Topic{Name: "changing", Partitions: 2, Changing: true}
	narrow := func(topic Topic) Topic {
		topic.Partitions = 2
		return topic
	}
	return []Workload{
		{
			Name: "mixed", Summary: "classic, diskless, tiered and changing topics, written and read over the same connections",
			Start: logs("mixed", narrow(classic), synced, narrow(diskless), tiered, changing),
		},
		{Name: "modes", Summary: "a tiered topic, and one that keeps changing its mode", Start: logs("modes", narrow(tiered), changing)},
		{Name: "classic", Summary: "classic topics alone, one of them with flush.messages=1", Start: logs("classic", classic, synced)},
		{Name: "diskless", Summary: "a diskless topic alone", Start: logs("diskless", diskless)},
		{Name: "unsafe", Summary: "acks=1 with unclean leader election, which must be found to lose data", Start: startUnsafe},
	}
}

// logs starts producers in every zone, consumers with and without a group, and an operator who
// moves replicas about.
func logs(workload string, kinds ...Topic) func(*Env) error {
	return func(e *Env) error {
		var topics []Topic
		var partitions []history.Partition
		for _, topic := range kinds {
			if e.BeginsOnRelease() && (topic.Tiered || topic.Changing) {
				continue
			}
			topic.Name += "." + workload
			if err := e.CreateTopic(&topic); err != nil {
				return err
			}
			if topic.Changing {
				e.offerToFaults(topic)
			}
			topics, partitions = append(topics, topic), append(partitions, topic.all()...)
		}
		name := func(role string, number int) string { return fmt.Sprintf("%s.%s%d", workload, role, number) }
		for zone := 1; zone <= lab.Zones; zone++ {
			e.startIdempotentProducer(name("idempotent", zone), zone, partitions)
			e.startPlainProducer(name("plain", zone), zone, allReplicas, topics)
		}
		e.startTailer(name("tailer", 1), 1, fromLeaders, partitions)
		e.startTailer(name("tailer", 2), 2, fromOwnZone, partitions)
		e.expect(history.Read, "", workload, partitions)
		for seat := 1; seat <= groupMembers; seat++ {
			e.startGroupSeat(name("member", seat), workload, partitions)
		}
		e.startMover(name("mover", 1), topics)
		return nil
	}
}

func startUnsafe(e *Env) error {
	topic := Topic{Name: "unsafe", Partitions: lab.Brokers, Configs: map[string]string{
		"unclean.leader.election.enable": "true", "min.insync.replicas": "1",
	}}
	if err := e.CreateTopic(&topic); err != nil {
		return err
	}
	for zone := 1; zone <= lab.Zones; zone++ {
		e.startPlainProducer(fmt.Sprint("unsafe.plain", zone), zone, leaderOnly, []Topic{topic})
	}
	return nil
}

// values numbers a client's records. A value is its name, then padding that follows from the name.
type values struct {
	client string
	count  int64
}

// next returns the send of a new value, and the value's bytes.
func (v *values) next(e *Env, p history.Partition) (history.Op, []byte) {
	v.count++
	name := fmt.Sprintf("%s:%d", v.client, v.count)
	return history.Op{Kind: history.Send, Client: v.client, Partition: p, Value: name, Sequence: v.count, Start: e.History.Now()}, padded(name)
}

func padded(name string) []byte {
	return []byte(name + strings.Repeat(" "+name, int(name[len(name)-1])%16))
}

// nameOf returns the name in a value. One with the wrong padding gets a name that nobody has sent.
func nameOf(value []byte) string {
	if name, _, _ := strings.Cut(string(value), " "); name != "" && string(padded(name)) == string(value) {
		return name
	}
	return fmt.Sprintf("garbled:%.60q", value)
}

// pick returns one of some choices.
func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// persist retries until attempt succeeds. If ctx ends first, it returns the last error.
func (e *Env) persist(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); err == nil || !lab.Sleep(ctx, e.Scaled(retryPause)) {
			return err
		}
	}
}
