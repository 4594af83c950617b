package lab

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// StartMirror asks a broker once to mirror those of the source's topics that match a pattern.
func (n *Node) StartMirror(name, pattern string, diskless bool) error {
	spec := metadata.MirrorSpec{
		Servers: n.lab.Source.Addrs(), Topics: pattern, Diskless: diskless, BytesPerSecond: mirror.DefaultBytesPerSecond,
	}
	if n.lab.security != nil {
		properties, err := settings.ReadClientProperties(n.lab.security.adminFile)
		if err != nil {
			return err
		}
		spec.Security, err = settings.PortableSecurity(properties)
		if err != nil {
			return err
		}
	}
	return n.alterMirror(name, mirror.StartAction, spec)
}

// PromoteMirror asks a broker once to begin a promotion. The mirror's status tells how that ends.
func (n *Node) PromoteMirror(name string) error {
	return n.alterMirror(name, string(metadata.PromoteMirror), metadata.MirrorSpec{})
}

func (n *Node) alterMirror(name, action string, spec metadata.MirrorSpec) error {
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	response, err := n.ask(adminUser, &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: mirror.Resource, ResourceName: name,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: action, Value: new(string(text))}},
		}},
	})
	if err != nil {
		return err
	}
	answer := response.(*kmsg.IncrementalAlterConfigsResponse).Resources[0]
	return explained(answer.ErrorCode, answer.ErrorMessage)
}

// Mirror returns a mirror's status as a broker sees it.
func (n *Node) Mirror(name string) (status mirror.Status, err error) {
	response, err := n.ask(adminUser, &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: mirror.Resource, ResourceName: name}},
	})
	if err != nil {
		return status, err
	}
	answer := response.(*kmsg.DescribeConfigsResponse).Resources[0]
	if err := explained(answer.ErrorCode, answer.ErrorMessage); err != nil {
		return status, err
	}
	err = json.Unmarshal([]byte(*answer.Configs[0].Value), &status)
	return status, err
}

// explained returns the error for a code, with the broker's message if it gave one.
func explained(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil {
		return err
	}
	return fmt.Errorf("%s: %w", *message, err)
}
