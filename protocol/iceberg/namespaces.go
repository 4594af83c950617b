package iceberg

import (
	"maps"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

type namespace struct {
	Name       catalog.Name      `json:"namespace"`
	Properties map[string]string `json:"properties"`
}

func listNamespaces(c call) (any, error) {
	var parent catalog.Name
	if text := c.URL.Query().Get("parent"); text != "" {
		parent = strings.Split(text, metadata.NameSeparator)
	}
	names, err := c.catalog.Namespaces(c.Context(), parent)
	return map[string]any{"namespaces": names}, err
}

func createNamespace(c call) (any, error) {
	if err := c.caller.OnCluster(acl.Create); err != nil {
		return nil, err
	}
	var request namespace
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return namespace{request.Name, notNull(request.Properties)}, c.catalog.CreateNamespace(c.Context(), request.Name, request.Properties)
}

func loadNamespace(c call) (any, error) {
	properties, err := c.catalog.Namespace(c.Context(), c.namespace())
	return namespace{c.namespace(), notNull(properties)}, err
}

func dropNamespace(c call) (any, error) {
	if err := c.caller.OnCluster(acl.Alter); err != nil {
		return nil, err
	}
	return nil, c.catalog.DropNamespace(c.Context(), c.namespace())
}

func editNamespace(c call) (any, error) {
	if err := c.caller.OnCluster(acl.Alter); err != nil {
		return nil, err
	}
	var request struct {
		Removals []string          `json:"removals"`
		Updates  map[string]string `json:"updates"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	for _, key := range request.Removals {
		if _, both := request.Updates[key]; both {
			return nil, errUnprocessable
		}
	}
	var answer map[string][]string
	err := c.catalog.EditNamespace(c.Context(), c.namespace(), func(properties map[string]string) {
		answer = map[string][]string{"updated": append([]string{}, slices.Sorted(maps.Keys(request.Updates))...), "removed": {}, "missing": {}}
		for _, key := range request.Removals {
			outcome := "missing"
			if _, set := properties[key]; set {
				outcome = "removed"
			}
			answer[outcome] = append(answer[outcome], key)
			delete(properties, key)
		}
		maps.Copy(properties, request.Updates)
	})
	return answer, err
}

func notNull(properties map[string]string) map[string]string {
	if properties == nil {
		return map[string]string{}
	}
	return properties
}
