package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	providersKey     = "config.providers"
	providersPackage = "org.apache.kafka.common.config.provider."
)

// reference matches ${provider:name} and ${provider:path:name}.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}]*):)?([^}:]*)\}`)

// providerClasses are Kafka's providers, under the names that they have without being declared.
var providerClasses = map[string]string{
	"file": providersPackage + "FileConfigProvider",
	"dir":  providersPackage + "DirectoryConfigProvider",
	"env":  providersPackage + "EnvVarConfigProvider",
}

// The key is read before the others are, by provide.
var _ = define(nodeSection, providersKey, list, "",
	"Other names for the providers that [take values from files and variables](configuration.md#secrets). `file`, `dir` and `env` need no declaring.", emptyByDefault)

// ReadClientProperties is ReadProperties with references to files and variables replaced.
func ReadClientProperties(path string) (map[string]string, error) {
	given, err := ReadProperties(path)
	if err == nil {
		_, err = provide(given)
		delete(given, providersKey)
	}
	return given, err
}

// provided maps the keys whose values came from providers to those values as they were written.
type provided map[string]string

// provide replaces the references in given, and removes the keys that describe the providers. What
// a provider returns is not searched for further references. A key whose reference fails is removed.
func provide(given map[string]string) (provided, error) {
	declared := providers{}
	maps.Copy(declared, given)
	maps.DeleteFunc(given, func(name, _ string) bool { return strings.HasPrefix(name, providersKey+".") })
	written := provided{}
	var faults []error
	for _, name := range sortedKeys(given) {
		var fault error
		text := reference.ReplaceAllStringFunc(given[name], func(whole string) string {
			parts := reference.FindStringSubmatch(whole)
			if !declared.has(parts[1]) {
				return whole
			}
			written[name] = given[name]
			value, err := declared.lookUp(parts[1], parts[2], parts[3])
			if err != nil && fault == nil {
				fault = fmt.Errorf("%s refers to %s, but %w", shownName(name), whole, err)
			}
			return value
		})
		if given[name] = text; fault != nil {
			delete(given, name)
			faults = append(faults, fault)
		}
	}
	return written, errors.Join(faults...)
}

// providers holds the config.providers keys.
type providers map[string]string

func (p providers) option(provider, name string) string {
	return strings.TrimSpace(p[providersKey+"."+provider+"."+name])
}

func (p providers) has(provider string) bool {
	return providerClasses[provider] != "" || slices.Contains(splitList(p[providersKey]), provider)
}

func (p providers) lookUp(provider, path, name string) (string, error) {
	switch cmp.Or(p.option(provider, "class"), providerClasses[provider]) {
	case providerClasses["env"]:
		return p.variable(provider, name)
	case providerClasses["dir"]:
		if !filepath.IsLocal(name) {
			return "", errors.New("the name must be that of a file in the directory")
		}
		if err := p.checkPath(provider, path); err != nil {
			return "", err
		}
		data, err := readText(filepath.Join(path, name))
		return strings.TrimRight(string(data), "\r\n"), err
	case providerClasses["file"]:
		if err := p.checkPath(provider, path); err != nil {
			return "", err
		}
		file, err := ReadProperties(path)
		value, found := file[name]
		if err == nil && !found {
			err = errors.New("the file has no such key")
		}
		return value, err
	}
	return "", fmt.Errorf("%s.%s.class must be Kafka's FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider, by its full name: Tarn runs no Java providers", providersKey, provider)
}

func (p providers) variable(provider, name string) (string, error) {
	if pattern := p.option(provider, "param.allowlist.pattern"); pattern != "" {
		if allowed, err := regexp.MatchString("^(?:"+pattern+")$", name); err != nil || !allowed {
			return "", errors.Join(errors.New("the provider's allowlist.pattern does not match it"), err)
		}
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", errors.New("the variable is not set")
	}
	return value, nil
}

func (p providers) checkPath(provider, path string) error {
	if path == "" {
		return fmt.Errorf("it must have the form ${%s:path:name}", provider)
	}
	allowed := splitList(p.option(provider, "param.allowed.paths"))
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, func(root string) bool {
		within, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(within)
	}) {
		return errors.New("the path is outside the provider's allowed.paths")
	}
	return nil
}
