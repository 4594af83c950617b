package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeConfigs, versions{0, 4}, perResource) }

func describeConfigs(c *call, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	view, response := c.system.Refresh(c.ctx), kmsg.NewPtrDescribeConfigsResponse()
	type question struct {
		of   kmsg.ConfigResourceType
		name string
		all  bool
	}
	resources := merged(request.Resources,
		func(asked kmsg.DescribeConfigsRequestResource) question {
			return question{asked.ResourceType, asked.ResourceName, len(asked.ConfigNames) == 0}
		},
		func(first *kmsg.DescribeConfigsRequestResource, later kmsg.DescribeConfigsRequestResource) {
			first.ConfigNames = append(first.ConfigNames, later.ConfigNames...)
		})
	for _, asked := range resources {
		configs, err := configsOf(c, view, asked)
		described := kmsg.DescribeConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		}
		for _, config := range configs {
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, config.Name) {
				described.Configs = append(described.Configs, describeConfig(request, asked.ResourceType, config))
			}
		}
		response.Resources = append(response.Resources, described)
	}
	return response
}

func configsOf(c *call, view *supervisor.View, asked kmsg.DescribeConfigsRequestResource) ([]settings.Description, error) {
	resource := plan.Resource{Type: asked.ResourceType, Name: asked.ResourceName}
	if resource.Type == mirror.Resource {
		if err := c.Authorize(acl.Describe, acl.Cluster()); err != nil {
			return nil, err
		}
		return c.system.Mirrors.Describe(view.Image, resource.Name)
	}
	if err := authorizeConfigs(c, acl.DescribeConfigs, resource.Type, resource.Name); err != nil {
		return nil, err
	}
	configs, err := c.system.Configs.Describe(view, resource, c.client)
	if err != nil {
		return nil, err
	}
	return append(configs, c.system.Configs.DescribeReports(view, resource, asked.ConfigNames)...), nil
}

func describeConfig(request *kmsg.DescribeConfigsRequest, of kmsg.ConfigResourceType, config settings.Description) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name: config.Name, Value: config.Value, Source: config.Source, ConfigType: config.Type,
		ReadOnly: config.ReadOnly, IsSensitive: config.Sensitive, IsDefault: config.Source == kmsg.ConfigSourceDefaultConfig,
	}
	if of == kmsg.ConfigResourceTypeTopic { // Version 0 has no sources: whatever a topic inherits is its default.
		described.IsDefault = config.Source != kmsg.ConfigSourceDynamicTopicConfig
	}
	if request.IncludeDocumentation {
		described.Documentation = &config.Doc
	}
	if request.IncludeSynonyms {
		for _, s := range config.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: s.Name, Value: s.Value, Source: s.Source,
			})
		}
	}
	return described
}
