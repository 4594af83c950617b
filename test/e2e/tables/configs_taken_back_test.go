package tables

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/rig"
)

// configured is a resource, as a tool sees it that reads configs and writes them back.
type configured struct {
	t      *testing.T
	client *kgo.Client
	kind   kmsg.ConfigResourceType
	name   string
}

type describedConfig = kmsg.DescribeConfigsResponseResourceConfig

func (c configured) describe(keys ...string) []describedConfig {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: c.kind, ResourceName: c.name, ConfigNames: keys}}
	response, err := request.RequestWith(rig.Patient(c.t), c.client)
	require.NoError(c.t, err)
	c.succeeded(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
	require.NotEmpty(c.t, response.Resources[0].Configs)
	return response.Resources[0].Configs
}

func (c configured) succeeded(code int16, message *string) {
	c.t.Helper()
	if message == nil {
		message = new("")
	}
	assert.NoError(c.t, kerr.ErrorForCode(code), "%s %q: %s", c.kind, c.name, *message)
}

// writeBack sends the configs with IncrementalAlterConfigs, and then with AlterConfigs.
func (c configured) writeBack(configs []describedConfig) {
	edit := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.kind, ResourceName: c.name}
	replace := kmsg.AlterConfigsRequestResource{ResourceType: c.kind, ResourceName: c.name}
	for _, config := range configs {
		edit.Configs = append(edit.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
		replace.Configs = append(replace.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
	}
	editing := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{edit}}
	edited, err := editing.RequestWith(rig.Patient(c.t), c.client)
	require.NoError(c.t, err)
	c.succeeded(edited.Resources[0].ErrorCode, edited.Resources[0].ErrorMessage)
	replacing := kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{replace}}
	replaced, err := replacing.RequestWith(rig.Patient(c.t), c.client)
	require.NoError(c.t, err)
	c.succeeded(replaced.Resources[0].ErrorCode, replaced.Resources[0].ErrorMessage)
}

func configValues(configs []describedConfig) map[string]*string {
	values := map[string]*string{}
	for _, config := range configs {
		values[config.Name] = config.Value
	}
	return values
}

func TestEveryKindOfTopicTakesBackTheConfigsThatItDescribes(t *testing.T) {
	c := rig.WithTables(t)
	admin, cl := rig.Admin(t, c), rig.Client(t, c)
	for name, given := range map[string]map[string]*string{
		"classic":  {"cleanup.policy": new("compact")},
		"diskless": {settings.DisklessKey: new("true")},
		"tabled":   {settings.DisklessKey: new("true"), settings.TableKey: new("true"), "iceberg.value.format": new("json")},
	} {
		_, err := admin.CreateTopic(rig.Patient(t), 1, -1, given, name)
		require.NoError(t, err)
		topic := configured{t, cl, kmsg.ConfigResourceTypeTopic, name}
		described := topic.describe()
		if name != "classic" {
			described = append(described, topic.describe(settings.PartitionBytesKey)...)
		}
		topic.writeBack(described)

		clone := configured{t, cl, kmsg.ConfigResourceTypeTopic, name + "_clone"}
		_, err = admin.CreateTopic(rig.Patient(t), 1, -1, configValues(described), clone.name)
		require.NoError(t, err, name)
		want := configValues(described)
		delete(want, settings.PartitionBytesKey)
		for _, now := range []configured{topic, clone} {
			got := configValues(now.describe())
			if name == "tabled" { // Each has its own state, and not the one that was sent.
				require.Contains(t, *got[settings.TableStateKey], `"name":"default.`+now.name+`"`)
				got[settings.TableStateKey] = want[settings.TableStateKey]
			}
			require.Equal(t, want, got, now.name)
		}
	}
}

// As in Kafka, a broker refuses its read-only keys, and min.insync.replicas, which is the whole cluster's.
func TestBrokersAndGroupsTakeBackTheWritableConfigsThatTheyDescribe(t *testing.T) {
	cl := rig.Client(t, rig.WithTables(t))
	for _, resource := range []configured{
		{t, cl, kmsg.ConfigResourceTypeBroker, "1"},
		{t, cl, kmsg.ConfigResourceTypeGroupConfig, "g"},
	} {
		var writable []describedConfig
		for _, config := range resource.describe() {
			if !config.ReadOnly && config.Value != nil && config.Name != "min.insync.replicas" {
				writable = append(writable, config)
			}
		}
		require.NotEmpty(t, writable)
		resource.writeBack(writable)
	}
}
