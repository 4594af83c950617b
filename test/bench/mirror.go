package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	mirrorCPU     metric = "CPU to mirror a Kafka topic, beside MirrorMaker 2 and its target Kafka (s/GiB)"
	promotionTime metric = "`tarn mirror promote` of 1,000 partitions that have caught up (s)"

	// Each of these names a topic, and also Tarn's mirror of it.
	mirroredTopic, promotedTopic = "mirrored", "promoted"
	promotedPartitions           = 1000
	// copyPoll is long, so that asking how far a copy has come adds little to its cost.
	copyPoll = 200 * time.Millisecond

	// mirrorMakerProperties write nothing to the source. The long session lets MirrorMaker be paused without a rebalance.
	mirrorMakerProperties = `
clusters=old,new
old.bootstrap.servers=%s
new.bootstrap.servers=%s
old->new.enabled=true
topics=%s
replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy
offset-syncs.topic.location=target
emit.heartbeats.enabled=false
sync.topic.acls.enabled=false
new.session.timeout.ms=120000
new.plugin.discovery=service_load
replication.factor=1
checkpoints.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
config.storage.replication.factor=1
`
)

var mirrorRows = []row{{"mirror", classic, mirrorCPU}, {"mirror", classic, promotionTime}}

// measureMirror has Tarn and MirrorMaker copy from one Kafka, whose own CPU time counts for neither.
func (b *bench) measureMirror(ctx context.Context) error {
	if !b.wants(classic, mirrorCPU, promotionTime) {
		return nil
	}
	return b.withCluster(ctx, kafka, 1, func(source *cluster) error {
		err := b.withCluster(ctx, kafka, 1, func(theirs *cluster) error {
			return b.withCluster(ctx, classic, 1, func(ours *cluster) error {
				return (&copyRace{bench: b, source: source, theirs: theirs, ours: ours}).run(ctx)
			})
		})
		if err != nil {
			return err
		}
		return b.measurePromotion(ctx, source)
	})
}

// copyRace is one topic, and the two copies that are made of it.
type copyRace struct {
	*bench
	source, theirs, ours *cluster
	mirrorMaker          *node
	// records counts those that the source has.
	records int
}

func (r *copyRace) run(ctx context.Context) error {
	if _, err := r.source.createTopic(ctx, mirroredTopic, loadPartitions); err != nil {
		return err
	}
	if err := r.startMirrorMaker(ctx); err != nil {
		return err
	}
	defer r.mirrorMaker.kill()
	if err := r.startMirror(ctx, r.source, r.ours, mirroredTopic); err != nil {
		return err
	}
	if err := r.produce(ctx, 2*r.sizeMiB); err != nil { // This warms up all four processes.
		return err
	}
	if err := errors.Join(r.awaitCopy(ctx, r.theirs), r.awaitCopy(ctx, r.ours)); err != nil {
		return err
	}
	for range r.rounds {
		if err := r.round(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *copyRace) startMirrorMaker(ctx context.Context) error {
	dir := filepath.Join(r.theirs.dir, "mirror-maker")
	file := filepath.Join(dir, "mm2.properties")
	properties := fmt.Sprintf(mirrorMakerProperties, r.source.nodes[0].address, r.theirs.nodes[0].address, mirroredTopic)
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(file, []byte(properties), 0o600)); err != nil {
		return err
	}
	r.mirrorMaker = &node{dir: dir, command: func() *exec.Cmd { return peers.MirrorMaker(ctx, file) }}
	return r.mirrorMaker.start()
}

func (r *copyRace) produce(ctx context.Context, sizeMiB int) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	r.records += sizeMiB * recordsPerMiB
	return r.source.produceBulk(ctx, mirroredTopic, sizeMiB*recordsPerMiB)
}

// round pauses both copiers while the source gains records, and then lets one after the other catch up. MirrorMaker is
// always first, since it can be paused only by a signal, which its clients' timeouts allow for half a minute.
func (r *copyRace) round(ctx context.Context) error {
	if _, err := r.steerMirror(ctx, r.ours, "pause", mirroredTopic); err != nil {
		return err
	}
	syscall.Sync()
	if err := touchMemory(r.dir, 3*r.sizeMiB); err != nil { // The source takes its share first.
		return err
	}
	process := r.mirrorMaker.running.Process
	if err := errors.Join(process.Signal(syscall.SIGSTOP), r.produce(ctx, r.sizeMiB)); err != nil {
		return err
	}
	both := &cluster{nodes: append(slices.Clone(r.theirs.nodes), r.mirrorMaker)}
	spent, err := both.cost(func() error { return errors.Join(process.Signal(syscall.SIGCONT), r.awaitCopy(ctx, r.theirs)) })
	if err != nil {
		return err
	}
	r.record(kafka, mirrorCPU, spent.perGiB(r.sizeMiB))

	if err := touchMemory(r.dir, 2*r.sizeMiB); err != nil {
		return err
	}
	spent, err = r.ours.cost(func() error {
		if _, err := r.steerMirror(ctx, r.ours, "resume", mirroredTopic); err != nil {
			return err
		}
		return r.awaitCopy(ctx, r.ours)
	})
	if err == nil {
		r.record(classic, mirrorCPU, spent.perGiB(r.sizeMiB))
	}
	return err
}

// awaitCopy returns once a copy has exactly as many records as the source.
func (r *copyRace) awaitCopy(ctx context.Context, target *cluster) error {
	return await(ctx, func(ctx context.Context) error {
		time.Sleep(copyPoll)
		ends, err := target.admin.ListEndOffsets(ctx, mirroredTopic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		copied := 0
		for _, end := range ends[mirroredTopic] {
			copied += int(end.Offset)
		}
		if copied != r.records {
			return fmt.Errorf("the copy in %s has %d records, and the source %d", target.subject, copied, r.records)
		}
		return nil
	})
}

// startMirror mirrors a topic at a rate that no machine reaches.
func (b *bench) startMirror(ctx context.Context, source, target *cluster, topic string) error {
	_, err := b.steerMirror(ctx, target, "start", topic, "--source", source.nodes[0].address, "--topics", topic, "--rate", "1TiB")
	return err
}

// steerMirror runs `tarn mirror`, and returns what it prints.
func (b *bench) steerMirror(ctx context.Context, target *cluster, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	command := slices.Concat([]string{"mirror", "--bootstrap-server", target.nodes[0].address}, args)
	output, err := peers.Command(ctx, b.tarn, command...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("tarn mirror %s: %w: %s", args[0], err, failure.Stderr)
	}
	return output, err
}

// measurePromotion has a new broker mirror one topic in each round, with a record in every partition.
func (b *bench) measurePromotion(ctx context.Context, source *cluster) error {
	if _, err := source.createTopic(ctx, promotedTopic, promotedPartitions); err != nil {
		return err
	}
	if err := source.fillPromoted(ctx); err != nil {
		return err
	}
	for range b.rounds {
		if err := b.withCluster(ctx, classic, 1, func(target *cluster) error { return b.promote(ctx, source, target) }); err != nil {
			return err
		}
	}
	return nil
}

// fillPromoted writes one record to each partition of the topic that is promoted.
func (c *cluster) fillPromoted(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	values := [][]byte{randomBytes(recordBytes)}
	return c.produceValues(ctx, promotedTopic, promotedPartitions, values, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
}

func (b *bench) promote(ctx context.Context, source, target *cluster) error {
	if err := b.startMirror(ctx, source, target, promotedTopic); err != nil {
		return err
	}
	err := await(ctx, func(ctx context.Context) error {
		time.Sleep(copyPoll)
		var status struct{ Ready bool }
		output, err := b.steerMirror(ctx, target, "status", promotedTopic, "--json")
		if err == nil {
			err = json.Unmarshal(output, &status)
		}
		if err == nil && !status.Ready {
			err = fmt.Errorf("the mirror is not ready to be promoted: %s", output)
		}
		return err
	})
	if err != nil {
		return err
	}
	began := time.Now()
	if _, err := b.steerMirror(ctx, target, "promote", promotedTopic); err != nil {
		return err
	}
	took := time.Since(began)
	if err := target.fillPromoted(ctx); err != nil {
		return fmt.Errorf("write to the promoted topic: %w", err)
	}
	reading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := target.fetchBulk(reading, promotedTopic, 2*promotedPartitions); err != nil {
		return fmt.Errorf("read the promoted topic: %w", err)
	}
	b.record(classic, promotionTime, took.Seconds())
	return nil
}
