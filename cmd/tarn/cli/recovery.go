package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
)

// Confirmer gives a command the flags that reach a cluster. The function that it returns confirms
// that cluster's recovery, and reports whether one was waiting.
func Confirmer(cmd *cobra.Command) func() (wasHeld bool, err error) {
	t := newTarget(cmd)
	return func() (wasHeld bool, err error) {
		err = t.with(cmd, func(ctx context.Context, s *session) (err error) {
			if wasHeld, err = s.recoveryHeld(ctx); err != nil || !wasHeld {
				return err
			}
			return s.confirmRecovery(ctx)
		})
		return wasHeld, err
	}
}

func (s *session) recoveryHeld(ctx context.Context) (held bool, err error) {
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker}}}
	response, err := request.RequestWith(ctx, s.seed)
	if err != nil {
		return false, fmt.Errorf("describe the cluster's configs: %w", err)
	}
	for _, resource := range response.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return false, fmt.Errorf("describe the cluster's configs: %w", refused(err, *cmp.Or(resource.ErrorMessage, new(""))))
		}
		for _, config := range resource.Configs {
			held = held || config.Name == settings.RecoveryHeldKey
		}
	}
	return held, nil
}

func (s *session) confirmRecovery(ctx context.Context) error {
	err := alterConfigs(ctx, s.seed, kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeBroker,
		Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: settings.RecoveryHeldKey, Value: new("false")}},
	})
	if err != nil {
		return fmt.Errorf("confirm the recovery: %w", err)
	}
	return nil
}
