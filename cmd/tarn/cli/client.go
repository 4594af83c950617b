// Package cli has the commands that talk to a running cluster.
//
// They use only the Kafka protocol and the schema registry's API. Results go to standard output and remarks
// to standard error, and every failure is an error whose text names its cause in one line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	defaultServer = "127.0.0.1:9092"
	// probeTimeout is how long a broker may take to answer a request that costs it nothing.
	probeTimeout = 5 * time.Second
	// retryTimeout bounds the retries of one request.
	retryTimeout = 10 * time.Second
	retryPause   = 100 * time.Millisecond
)

// Commands returns the client commands.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		newTopicCommand(), newGroupCommand(), newTableCommand(), newSchemaCommand(), newMirrorCommand(),
		newUserCommand(), newACLCommand(), newQuotaCommand(),
		newProduceCommand(), newConsumeCommand(), newLagCommand(), newStatusCommand(),
	}
}

// target holds the flags that say how to reach a cluster.
type target struct {
	servers    string
	configFile string
}

func newTarget(cmd *cobra.Command) *target {
	t := &target{}
	cmd.PersistentFlags().StringVar(&t.servers, "bootstrap-server", defaultServer, "brokers as `host:port`, separated by commas")
	cmd.PersistentFlags().StringVar(&t.configFile, "command-config", "", "a properties `file` of client settings, such as client.id")
	return t
}

// session is a client of a cluster that has answered.
type session struct {
	*kgo.Client
	// seed is the bootstrap server that answered first.
	seed       *kgo.Broker
	properties map[string]string
	options    []kgo.Opt
	remarks    io.Writer
}

// with connects, runs work and disconnects.
func (t *target) with(cmd *cobra.Command, work func(context.Context, *session) error) error {
	s := &session{remarks: cmd.ErrOrStderr()}
	configured, err := s.configure(t.configFile)
	if err != nil {
		return fmt.Errorf("--command-config: %w", err)
	}
	servers := t.servers
	if fromFile := s.properties["bootstrap.servers"]; fromFile != "" && !cmd.Flags().Changed("bootstrap-server") {
		servers = fromFile
	}
	s.options = append(defaultOptions(servers), configured...)
	if s.Client, err = s.newClient(); err != nil {
		return err
	}
	defer s.Close()
	if s.seed, err = firstToAnswer(cmd.Context(), s.SeedBrokers()); err != nil {
		return fmt.Errorf("cannot reach a broker at %s: %w", servers, err)
	}
	return work(cmd.Context(), s)
}

func defaultOptions(servers string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(addressesIn(servers)...),
		kgo.ClientID("tarn"), kgo.DisableClientMetrics(), kgo.DialTimeout(probeTimeout),
		kgo.RetryTimeout(retryTimeout), kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordDeliveryTimeout(30 * time.Second), kgo.AllowIdempotentProduceCancellation(),
	}
}

// listenerName is what may come before an address. As in Kafka's clients, it does not choose the protocol.
var listenerName = regexp.MustCompile(`^[\w.%-]*://`)

func addressesIn(servers string) []string {
	addresses := strings.FieldsFunc(servers, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, address := range addresses {
		addresses[i] = listenerName.ReplaceAllString(address, "")
	}
	return addresses
}

// newClient returns another client of the same cluster, for options that depend on what the first learnt.
func (s *session) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(s.options, options)...)
}

func (s *session) remark(format string, args ...any) {
	fmt.Fprintf(s.remarks, "tarn: "+format+"\n", args...)
}

// firstToAnswer tries all brokers at once, so that a silent one costs no time.
func firstToAnswer(ctx context.Context, brokers []*kgo.Broker) (*kgo.Broker, error) {
	type outcome struct {
		broker *kgo.Broker
		err    error
	}
	outcomes := make(chan outcome, len(brokers))
	for _, broker := range brokers {
		go func() { outcomes <- outcome{broker, probe(ctx, broker)} }()
	}
	var last outcome
	for range brokers {
		if last = <-outcomes; last.err == nil {
			break
		}
	}
	return last.broker, last.err
}

// probe finds out whether a broker answers, and says briefly why not.
func probe(ctx context.Context, broker *kgo.Broker) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := broker.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", probeTimeout)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}

// answers reports whether there is a broker at an address.
func (s *session) answers(ctx context.Context, address string) bool {
	// A new client writes to its list of codecs, so those made at the same time must not share one.
	client, err := s.newClient(kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return false
	}
	defer client.Close()
	return probe(ctx, client.SeedBrokers()[0]) == nil
}
