package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/storage/datadir"
)

const maxDevBrokers = 32

// dev is a cluster in one process. Broker 1 is the only controller, so that the number of brokers
// and every port can change from one run to the next.
type dev struct {
	dir            string
	port, httpPort int
	brokers        int
	flags          []string

	layout node.Local
	bound  map[string]net.Listener
	nodes  []*node.Node
}

func newDevCommand() *cobra.Command {
	d := &dev{bound: map[string]net.Listener{}}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster on this machine, with no set-up",
		Long: `Run a cluster in one process, on loopback only. Diskless topics are on, with a folder for a bucket.
The data survives restarts. Broker i listens on port+i-1 and is in rack z<i>.`,
		Example: "  tarn dev\n  tarn dev --brokers 3 --set num.partitions=6",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return unlessInterrupted(cmd, d.run(cmd)) },
	}
	cmd.Flags().StringVar(&d.dir, "dir", "./tarn-data", "the `directory` for all data")
	cmd.Flags().IntVar(&d.port, "port", 9092, "the first broker's Kafka port; 0 picks free ones")
	cmd.Flags().IntVar(&d.httpPort, "http-port", 8080, "the first broker's HTTP port; 0 picks free ones")
	cmd.Flags().IntVar(&d.brokers, "brokers", 1, "how many brokers to run")
	cmd.Flags().StringArrayVar(&d.flags, "set", nil, "a setting for every broker, as `key=value`; may be repeated")
	return cmd
}

func (d *dev) run(cmd *cobra.Command) (err error) {
	defer func() { err = errors.Join(err, d.stop()) }()
	if d.brokers < 1 || d.brokers > maxDevBrokers {
		return fmt.Errorf("--brokers must be between 1 and %d", maxDevBrokers)
	}
	if err := datadir.RefuseKafka(d.dir); err != nil {
		return err
	}
	if err := d.bind(); err != nil {
		return err
	}
	if err := d.start(cmd.Context(), node.NewLog(cmd.ErrOrStderr(), true, isTerminal(cmd.ErrOrStderr()))); err != nil {
		return err
	}
	d.welcome(cmd.OutOrStdout())

	running, ctx := errgroup.WithContext(cmd.Context())
	for _, n := range d.nodes {
		running.Go(func() error {
			select {
			case cause := <-n.Failed():
				return cause
			case <-ctx.Done():
				return nil
			}
		})
	}
	return running.Wait()
}

// bind takes every port before anything is written, and so learns those that were left to chance.
func (d *dev) bind() error {
	d.layout = node.Local{Dir: d.dir, Members: make([]node.Member, d.brokers)}
	bind := func(first, i int) (string, error) {
		if first != 0 {
			first += i
		}
		listener, err := node.Listen(fmt.Sprintf("127.0.0.1:%d", first))
		if err != nil {
			return "", err
		}
		d.bound[listener.Addr().String()] = listener
		return listener.Addr().String(), nil
	}
	var err error
	for i := range d.layout.Members {
		if d.layout.Members[i].Kafka, err = bind(d.port, i); err != nil {
			return fmt.Errorf("--port: %w", err)
		}
	}
	for i := range d.layout.Members {
		// Only the first HTTP port was asked for, so the others take what is free if they must.
		if d.layout.Members[i].HTTP, err = bind(d.httpPort, i); err != nil && i > 0 {
			d.layout.Members[i].HTTP, err = bind(0, 0)
		}
		if err != nil {
			return fmt.Errorf("--http-port: %w", err)
		}
	}
	d.layout.Members[0].Controller, err = bind(0, 0)
	return err
}

func (d *dev) start(ctx context.Context, log zerolog.Logger) error {
	listen := func(address string) (net.Listener, error) {
		if listener := d.bound[address]; listener != nil {
			return listener, nil
		}
		return node.Listen(address)
	}
	d.nodes = make([]*node.Node, d.brokers)
	starting, ctx := errgroup.WithContext(ctx)
	for i := range d.nodes {
		notices := zerolog.Nop()
		if i == 0 {
			notices = log
		}
		// KAFKA_* variables are not read: they describe some other broker, or a client.
		values, err := node.LoadSettings(settings.Sources{Defaults: presetMemory(d.layout.Settings(i+1), d.brokers), Flags: d.flags}, notices)
		if err == nil && i == 0 {
			limitMemory(values, d.brokers, log)
		}
		starting.Go(func() error {
			if err == nil {
				d.nodes[i], err = node.Start(ctx, values, node.Options{Log: log.With().Int("node", i+1).Logger(), Dev: true, Listen: listen})
			}
			return err
		})
	}
	return starting.Wait()
}

// stop closes the controller last, as the others need it to finish their writes.
func (d *dev) stop() (err error) {
	for i := len(d.nodes) - 1; i >= 0; i-- {
		if d.nodes[i] != nil {
			err = errors.Join(err, d.nodes[i].Close())
		}
	}
	for _, listener := range d.bound {
		listener.Close()
	}
	return err
}

func (d *dev) welcome(w io.Writer) {
	var addresses []string
	for _, n := range d.nodes {
		addresses = append(addresses, n.Addr())
	}
	var server string
	if addresses[0] != "127.0.0.1:9092" {
		server = " --bootstrap-server " + addresses[0]
	}
	fmt.Fprintf(w, `
Tarn is ready.

  Kafka  %[1]s
  HTTP   %[2]s
  Data   %[3]s

Its schema registry is at %[7]s
%[6]s
Try this in another terminal:

  echo hello | %[4]s produce greetings%[5]s
  %[4]s consume greetings --from-beginning%[5]s

`, strings.Join(addresses, ","), d.nodes[0].URL(), d.dir, os.Args[0], server, d.absentees(), d.nodes[0].RegistryURL(""))
}

// absentees says so if an earlier run had more brokers.
func (d *dev) absentees() string {
	for most := maxDevBrokers; most > d.brokers; most-- {
		if _, err := os.Stat(d.layout.DataDir(most)); err == nil {
			return fmt.Sprintf("\nAn earlier run had more brokers. Partitions that only they hold are offline without --brokers %d.\n", most)
		}
	}
	return ""
}
