// Package tuning floods one partition through each client library, with its stock settings or with those that
// the guide to diskless topics gives. It reads them from the guide, so what is tested and measured is what users are told.
//
// Stock is a library's defaults, but for acks=all everywhere and idempotence in librdkafka.
package tuning

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	// RecordBytes is the size of each value. Values are random, and records have no key.
	RecordBytes = 1024
	guide       = "docs/guides/diskless-topics.md"
)

// Load is where a flood goes, and with which settings, each as name=value.
type Load struct {
	Address, Topic string
	Settings       []string
}

// Client is a library.
type Client struct {
	Name  string // As the guide has it.
	flood func(context.Context, Load) error
}

// Clients has every library that test/compat tests.
var Clients = []Client{
	{"Java", program(func(ctx context.Context, args ...string) *exec.Cmd { return peers.PerfTool(ctx, args[0], args[1:]...) }, "Flood.java")},
	{"franz-go", floodFranzGo},
	{"librdkafka", program(peers.Python, "flood_confluent.py")},
	{"sarama", floodSarama},
	{"kafka-python", program(peers.Python, "flood_kafka_python.py")},
	{"kafka-go", floodKafkaGo},
	{"KafkaJS", program(peers.Node, "flood_kafkajs.js")},
}

var documentedSetting = regexp.MustCompile("`([^`=]+)=([^`]+)`")

// Tuning is a client's row of the guide. The zero value is stock.
type Tuning struct {
	Settings     []string // Each is name=value.
	TopicConfigs map[string]string
}

// Tuned reads the client's row of the guide.
func (c Client) Tuned() (Tuning, error) {
	root, err := peers.Root()
	if err != nil {
		return Tuning{}, err
	}
	text, err := os.ReadFile(filepath.Join(root, guide))
	if err != nil {
		return Tuning{}, err
	}
	_, row, _ := strings.Cut(string(text), "\n| "+c.Name+" |")
	settings, row, _ := strings.Cut(row, "|")
	configs, _, _ := strings.Cut(row, "|")

	tuned := Tuning{TopicConfigs: map[string]string{}}
	for _, match := range documentedSetting.FindAllStringSubmatch(settings, -1) {
		tuned.Settings = append(tuned.Settings, match[1]+"="+match[2])
	}
	for _, match := range documentedSetting.FindAllStringSubmatch(configs, -1) {
		tuned.TopicConfigs[match[1]] = match[2]
	}
	if len(tuned.Settings) == 0 {
		return Tuning{}, fmt.Errorf("%s has no settings for %s", guide, c.Name)
	}
	return tuned, nil
}

// During floods a topic for as long as watch runs. If a record fails, watch's context ends and the failure is returned.
func (c Client) During(ctx context.Context, load Load, watch func(context.Context) error) error {
	flooding, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop(fmt.Errorf("%s stopped producing: %w", c.Name, c.flood(flooding, load)))
	}()
	err := watch(flooding)
	if flooding.Err() != nil {
		err = context.Cause(flooding)
	}
	stop(nil)
	<-stopped
	return err
}

// program runs a file of drivers/. Its arguments are an address, a topic, RecordBytes and the settings.
func program(command func(context.Context, ...string) *exec.Cmd, file string) func(context.Context, Load) error {
	return func(ctx context.Context, load Load) error {
		root, err := peers.Root()
		if err != nil {
			return err
		}
		args := []string{filepath.Join(root, "test/internal/tuning/drivers", file), load.Address, load.Topic, strconv.Itoa(RecordBytes)}
		cmd := command(ctx, append(args, load.Settings...)...)
		var output bytes.Buffer
		cmd.Stdout, cmd.Stderr = &output, &output
		err = cmd.Run()
		return fmt.Errorf("%s ended: %w\n%s", file, err, &output)
	}
}

func randomValue() []byte {
	value := make([]byte, RecordBytes)
	rand.Read(value)
	return value
}
