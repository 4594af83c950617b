package settings

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// This file does what the start-up scripts of Apache Kafka's and Confluent's container images do with variables.

// imageSecrets is where the images look for the files that their variables name.
const imageSecrets = "/etc/kafka/secrets"

// imageFiles has what the images' variables for TLS come to, with the key that each stands for. A
// variable names a file: either the store itself, or one that holds a password.
var imageFiles = map[string]*Key[string]{
	"ssl.keystore.filename":      SSLKeystoreLocation,
	"ssl.truststore.filename":    SSLTruststoreLocation,
	"ssl.keystore.credentials":   SSLKeystorePassword,
	"ssl.truststore.credentials": SSLTruststorePassword,
	"ssl.key.credentials":        SSLKeyPassword,
}

// replaceImageFiles turns those variables into the keys that they stand for. Where both are given, the
// images use the file if they see a listener called SSL or SASL_SSL, and otherwise the key.
func (s Sources) replaceImageFiles(variables map[string]string) {
	dir := cmp.Or(s.SecretsDir, imageSecrets)
	filesWin := strings.Contains(variables[AdvertisedListeners.Name()], "SSL://")
	for name, key := range imageFiles {
		file := strings.TrimSpace(variables[name])
		delete(variables, name)
		switch {
		case file == "" || variables[key.Name()] != "" && !filesWin:
		case key.entry.syntax.sensitive():
			variables[key.Name()] = "${dir:" + dir + ":" + file + "}"
		default:
			variables[key.Name()] = filepath.Join(dir, file)
		}
	}
}

var advertisedHost = regexp.MustCompile(`://[^,]*:`)

// deriveListeners has a broker whose listeners are given only by KAFKA_ADVERTISED_LISTENERS bind those
// ports on every interface.
func (s Sources) deriveListeners(given map[string]string) {
	advertised := given[AdvertisedListeners.Name()]
	// A lone PLAINTEXT listener keeps the default port, since its advertised one may be mapped to that.
	isLonePlain := !strings.Contains(advertised, ",") && strings.HasPrefix(strings.ToUpper(strings.TrimSpace(advertised)), "PLAINTEXT://")
	if isLonePlain || strings.Contains(advertised, "${") {
		return
	}
	byVariable := slices.Contains(s.Env, "KAFKA_ADVERTISED_LISTENERS="+advertised)
	chosen := cmp.Or(given[Listeners.Name()], s.Defaults[Listeners.Name()])
	if byVariable && strings.TrimSpace(advertised) != "" && strings.TrimSpace(chosen) == "" {
		given[Listeners.Name()] = advertisedHost.ReplaceAllString(advertised, "://:")
	}
}
