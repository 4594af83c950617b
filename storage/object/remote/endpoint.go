package remote

import (
	"errors"
	"net/url"
	"strings"
)

// ParseEndpoint reads a store's URL, and drops a final slash. Its error does not quote the text, which
// may hold a secret by mistake.
func ParseEndpoint(text string, mayHavePath bool) (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimRight(text, "/"))
	valid := err == nil && (endpoint.Scheme == "http" || endpoint.Scheme == "https") && endpoint.Host != "" &&
		endpoint.User == nil && endpoint.RawQuery == "" && endpoint.Fragment == ""
	switch {
	case valid && (mayHavePath || endpoint.Path == ""):
		return endpoint, nil
	case mayHavePath:
		return nil, errors.New("the endpoint must have the form http://host[:port][/path] or https://host[:port][/path]")
	}
	return nil, errors.New("the endpoint must have the form http://host[:port] or https://host[:port]")
}
