package node

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// ports is the addresses that a node has bound. They are bound first of all, so that a clash is
// found at once; clients that connect early wait until the node serves.
type ports struct {
	kafka     []net.Listener
	endpoints []metadata.Endpoint // Those of kafka, the inter-broker listener first.

	controller        net.Listener
	controllerAddress string
	http              net.Listener
}

func bindPorts(values *settings.Values, listen func(address string) (net.Listener, error), log zerolog.Logger) (*ports, error) {
	if listen == nil {
		listen = Listen
	}
	p, self := &ports{}, values.Node()
	for _, wanted := range self.Listeners {
		if wanted.Controller && p.controller != nil {
			continue // Nodes reach each other on the first.
		}
		listener, err := listen(wanted.Address)
		if err != nil {
			return p, fmt.Errorf("listener %s: %w", wanted.Name, err)
		}
		endpoint := metadata.Endpoint{Listener: wanted.Name, Host: wanted.AdvertisedHost, Port: wanted.AdvertisedPort}
		if endpoint.Port == 0 {
			endpoint.Port = int32(listener.Addr().(*net.TCPAddr).Port)
		}
		if wanted.Controller {
			p.controller, p.controllerAddress = listener, endpoint.Address()
			continue
		}
		at := len(p.kafka)
		if wanted.Name == self.InterBrokerListener {
			at = 0
		}
		p.kafka, p.endpoints = slices.Insert(p.kafka, at, listener), slices.Insert(p.endpoints, at, endpoint)
	}
	if address := settings.TarnHTTPListen.Of(values); address != "" {
		var err error
		// Kafka's settings name no HTTP port, and may put several nodes on one machine.
		if p.http, err = listen(address); err != nil && !settings.TarnHTTPListen.IsSet(values) {
			log.Warn().Err(err).Msg("HTTP takes a free port instead; set tarn.http.listen to choose one")
			p.http, err = listen("127.0.0.1:0")
		}
		if err != nil {
			return p, fmt.Errorf("HTTP (tarn.http.listen): %w", err)
		}
	}
	return p, nil
}

// Listen binds a TCP address, and says so plainly if it is in use.
func Listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use: stop the program that has it, or choose another port", address)
	}
	return listener, err
}

func (p *ports) close() {
	if p == nil {
		return
	}
	for _, listener := range slices.Concat(p.kafka, []net.Listener{p.controller, p.http}) {
		if listener != nil {
			listener.Close()
		}
	}
}
