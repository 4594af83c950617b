package settings

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/cluster/auth"
)

var (
	// httpURLs is a list of URLs, which it keeps as one text with only commas between them.
	httpURLs = convert(listInString, func(urls []string) (string, error) {
		for _, url := range urls {
			if _, err := httpURL.parse(url); err != nil {
				return "", errors.New("must be an http or https URL without a user or password, or several with commas")
			}
		}
		return strings.Join(urls, ","), nil
	})

	// schemaIDs is a list of schemas' ids and GUIDs, which it writes as a registry does.
	schemaIDs = convert(list, func(ids []string) ([]string, error) {
		for i, id := range ids {
			if number, err := strconv.ParseUint(id, 10, 31); err == nil {
				ids[i] = strconv.FormatUint(number, 10)
				continue
			}
			guid, err := uuid.Parse(id)
			if err != nil {
				return nil, errors.New("must be schemas' ids or GUIDs, with commas between them")
			}
			ids[i] = guid.String()
		}
		return ids, nil
	})
)

// RegistryTrust returns the store of the authorities that vouch for the schema registry. It reads no file.
func (v *Values) RegistryTrust() auth.Store {
	store := auth.Store{
		Key:      TarnSchemaRegistryTruststoreLocation.Name(),
		Location: TarnSchemaRegistryTruststoreLocation.Of(v),
		Text:     TarnSchemaRegistryTruststoreCertificates.Of(v),
		Password: TarnSchemaRegistryTruststorePassword.Of(v),
	}
	if store.Text != "" {
		store.Key = TarnSchemaRegistryTruststoreCertificates.Name()
	}
	return store
}

func checkRegistry(v *Values, require func(holds bool, fault string)) {
	location, inline := TarnSchemaRegistryTruststoreLocation.Name(), TarnSchemaRegistryTruststoreCertificates.Name()
	trust := v.RegistryTrust()
	require(trust.Location == "" || trust.Text == "", "only one of "+location+" and "+inline+" may be set")
	require(!strings.Contains(trust.Location, "-----BEGIN"), location+" must name a file: PEM text goes in "+inline)
}

// canonicalURLs writes a list of URLs so that neither their order nor a closing slash sets two nodes apart.
func canonicalURLs(joined string) string {
	urls := strings.Split(joined, ",")
	for i, url := range urls {
		urls[i] = strings.TrimRight(url, "/")
	}
	slices.Sort(urls)
	return strings.Join(slices.Compact(urls), ",")
}
