package cli

import (
	"context"
	"net"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/settings"
)

// securityOptions follows the TLS and SASL settings in a client's properties.
func securityOptions(properties map[string]string) (options []kgo.Opt, err error) {
	config, err := settings.ClientSecurity(properties)
	if err != nil {
		return nil, err
	}
	if config.Protocol.HasTLS() {
		certificates, err := auth.LoadCertificates(config.TLS, zerolog.Nop())
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			return certificates.Dial(ctx, address)
		}))
	}
	if config.Protocol.HasSASL() {
		options = append(options, kgo.SASL(config.Login.Client()))
	}
	return options, nil
}
