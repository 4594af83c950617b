package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	patience     = 3 * time.Minute
	pollInterval = 10 * time.Millisecond
	zones        = 3
)

// cluster is a subject's nodes, each a process that is both broker and controller.
type cluster struct {
	subject subject
	dir     string
	nodes   []*node // Node ids start at 1.
	store   *miniotest.Server
	admin   *kadm.Client

	startTook time.Duration
}

type node struct {
	address string
	http    string // Tarn's.
	dir     string
	front   *front // If the store is slow.
	command func() *exec.Cmd
	running *exec.Cmd
}

// withCluster runs fn on a new cluster, which may have more settings. After a failure it keeps the nodes' logs.
func (b *bench) withCluster(ctx context.Context, s subject, size int, fn func(*cluster) error, more ...string) (err error) {
	c := &cluster{subject: s}
	if c.dir, err = os.MkdirTemp(b.dir, "tarn-bench-"); err != nil {
		return err
	}
	if err = c.configure(ctx, b.tarn, size, more); err == nil {
		if err = c.start(ctx); err == nil {
			err = fn(c)
		}
	}
	c.stop()
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s: %w (its logs and data are in %s)", s, err, c.dir)
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// configure gives both brokers the same file. Tarn's own keys are added only for Tarn.
func (c *cluster) configure(ctx context.Context, tarn string, size int, more []string) error {
	addresses, err := peers.FreeAddresses(3 * size)
	if err == nil && c.subject.hasStore() {
		c.store, err = miniotest.Launch(ctx, filepath.Join(c.dir, "minio"))
	}
	if err != nil {
		return err
	}
	var voters []string
	for i, address := range addresses[size : 2*size] {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, address))
	}
	for i := range size {
		n := &node{address: addresses[i], http: addresses[2*size+i], dir: filepath.Join(c.dir, fmt.Sprint(i+1))}
		c.nodes = append(c.nodes, n)
		store, err := c.storeSettings(n)
		if err != nil {
			return err
		}
		settings := append([]string{
			"process.roles=broker,controller",
			fmt.Sprintf("node.id=%d", i+1),
			fmt.Sprintf("listeners=PLAINTEXT://%s,CONTROLLER://%s", n.address, addresses[size+i]),
			"controller.listener.names=CONTROLLER",
			"controller.quorum.voters=" + strings.Join(voters, ","),
			"log.dirs=" + filepath.Join(n.dir, "data"),
			fmt.Sprintf("default.replication.factor=%d", size),
			fmt.Sprintf("offsets.topic.replication.factor=%d", size),
			fmt.Sprintf("share.coordinator.state.topic.replication.factor=%d", size),
			fmt.Sprintf("share.coordinator.state.topic.min.isr=%d", size/2+1),
			"group.share.assignment.interval.ms=0", // Or members that join together would begin a heartbeat apart.
			fmt.Sprintf("broker.rack=z%d", i%zones+1),
			fmt.Sprintf("min.insync.replicas=%d", size/2+1),
		}, slices.Concat(store, more)...)
		if c.subject != kafka {
			settings = append(settings, "tarn.http.listen="+n.http)
		}
		file := filepath.Join(n.dir, "server.properties")
		if err := errors.Join(os.Mkdir(n.dir, 0o755), os.WriteFile(file, []byte(strings.Join(settings, "\n")), 0o600)); err != nil {
			return err
		}
		n.command = func() *exec.Cmd { return peers.Command(ctx, tarn, "broker", "--config", file) }
		if c.subject == kafka {
			n.command = func() *exec.Cmd { return peers.KafkaBroker(ctx, file) }
			if err := peers.FormatKafka(ctx, file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cluster) storeSettings(n *node) (settings []string, err error) {
	if c.store == nil {
		return nil, nil
	}
	config := c.store.Config
	if c.subject.hasSlowStore() {
		if n.front, err = newFront(config.Endpoint); err != nil {
			return nil, err
		}
		config.Endpoint = n.front.URL
	}
	return []string{
		"ursa.storage.enable=true",
		fmt.Sprint("ursa.storage.topic.default.enable=", c.subject.mode() == "diskless"),
		fmt.Sprint("tarn.tiered.topic.default.enable=", c.subject == tiered),
		"ursa.storage.backend.type=S3",
		"ursa.storage.s3.endpoint=" + config.Endpoint,
		"ursa.storage.s3.bucket=" + config.Bucket,
		"ursa.storage.s3.access.key=" + config.AccessKey,
		"ursa.storage.s3.secret.key=" + config.SecretKey,
		"ursa.storage.s3.path.style.access=true",
	}, nil
}

func (c *cluster) start(ctx context.Context) error {
	began := time.Now()
	for _, n := range c.nodes {
		if err := n.start(); err != nil {
			return err
		}
	}
	if err := c.awaitServing(ctx); err != nil {
		return err
	}
	c.startTook = time.Since(began)

	client, err := c.client(kgo.MetadataMinAge(pollInterval))
	if err != nil {
		return err
	}
	c.admin = kadm.NewClient(client)
	return nil
}

// awaitServing returns once every node answers a Metadata request with the whole cluster.
func (c *cluster) awaitServing(ctx context.Context) error {
	for _, n := range c.nodes {
		err := await(ctx, func(ctx context.Context) error {
			client, err := kgo.NewClient(kgo.SeedBrokers(n.address), kgo.RequestRetries(0))
			if err != nil {
				return err
			}
			defer client.Close()
			metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
			if err == nil && len(metadata.Brokers) != len(c.nodes) {
				err = fmt.Errorf("%s knows %d brokers", n.address, len(metadata.Brokers))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("wait for the cluster: %w", err)
		}
	}
	return nil
}

func (c *cluster) stop() {
	if c.admin != nil {
		c.admin.Close()
	}
	for _, n := range c.nodes {
		if n.kill(); n.front != nil {
			n.front.Close()
		}
	}
	if c.store != nil {
		c.store.Stop()
	}
}

// client has franz-go's defaults, which include idempotence and acks=all, but no compression.
func (c *cluster) client(options ...kgo.Opt) (*kgo.Client, error) {
	var seeds []string
	for _, n := range c.nodes {
		seeds = append(seeds, n.address)
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.AllowIdempotentProduceCancellation(), // Or an interrupted run would wait for ever on its stopped brokers.
	}, options...)...)
}

// createTopic returns the topic's partitions once each has a leader that answers.
func (c *cluster) createTopic(ctx context.Context, topic string, partitions int32) (kadm.PartitionDetails, error) {
	if _, err := c.admin.CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return nil, fmt.Errorf("create %s: %w", topic, err)
	}
	return c.awaitInSync(ctx, topic)
}

// setConfig alters one of a topic's configs.
func (c *cluster) setConfig(ctx context.Context, topic, key, value string) error {
	altered, err := c.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	if err == nil && altered[0].Err != nil {
		err = fmt.Errorf("set %s=%s: %w: %s", key, value, altered[0].Err, altered[0].ErrMessage)
	}
	return err
}

func (c *cluster) awaitInSync(ctx context.Context, topic string) (partitions kadm.PartitionDetails, err error) {
	err = await(ctx, func(ctx context.Context) error {
		topics, err := c.admin.ListTopics(ctx, topic)
		if err := errors.Join(err, topics.Error()); err != nil {
			return err
		}
		partitions = topics[topic].Partitions
		for _, p := range partitions {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("%s-%d has leader %d and in-sync replicas %v", topic, p.Partition, p.Leader, p.ISR)
			}
		}
		ends, err := c.admin.ListEndOffsets(ctx, topic)
		return errors.Join(err, ends.Error())
	})
	return partitions, err
}

func (n *node) start() error {
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := n.command()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	n.running = cmd
	return nil
}

func (n *node) kill() {
	if n.running != nil {
		_ = n.running.Process.Kill() // It fails only if the process has already gone.
		_ = n.running.Wait()
		n.running = nil
	}
}

// await repeats check until it passes, or returns its last error.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
}
