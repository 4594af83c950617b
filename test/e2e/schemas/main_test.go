// Package schemas tests the built-in schema registry, on whole nodes.
package schemas

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// caller makes requests of one node's registry. A user's password is their name.
type caller struct {
	t         *testing.T
	url, user string
}

func at(t *testing.T, c *tarntest.Cluster, id int) caller {
	return caller{t: t, url: c.URL(id) + "/registry"}
}

func (c caller) as(user string) caller {
	c.user = user
	return c
}

// try sends a request such as "GET /subjects", with a body if there is one.
func (c caller) try(request string, body ...string) (status int, answer string, err error) {
	method, path, _ := strings.Cut(request, " ")
	sent, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(strings.Join(body, "")))
	if err != nil {
		return 0, "", err
	}
	if c.user != "" {
		sent.SetBasicAuth(c.user, c.user)
	}
	response, err := http.DefaultClient.Do(sent)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, strings.TrimSpace(string(text)), err
}

func (c caller) ok(request string, body ...string) string {
	c.t.Helper()
	status, answer, err := c.try(request, body...)
	require.NoError(c.t, err)
	require.Equal(c.t, http.StatusOK, status, "%s: %s", request, answer)
	return answer
}

func (c caller) gives(want, request string, body ...string) {
	c.t.Helper()
	require.JSONEq(c.t, want, c.ok(request, body...), request)
}

// refuses checks an error's code and the status that goes with it, and returns its message.
func (c caller) refuses(code int, request string, body ...string) string {
	c.t.Helper()
	status, answer, err := c.try(request, body...)
	require.NoError(c.t, err)
	var refusal struct {
		Code    int `json:"error_code"`
		Message string
	}
	require.NoError(c.t, json.Unmarshal([]byte(answer), &refusal), "%s: %s", request, answer)
	require.Equal(c.t, code, refusal.Code, "%s: %s", request, answer)
	require.Equal(c.t, fmt.Sprint(code)[:3], fmt.Sprint(status))
	return refusal.Message
}

type version struct {
	ID, Version  int
	GUID, Schema string
}

func (c caller) version(request string, body ...string) (found version) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.ok(request, body...)), &found))
	return found
}

func (c caller) register(subject, body string) version {
	c.t.Helper()
	return c.version("POST /subjects/"+subject+"/versions", body)
}

// body wraps a schema in a request, with more members if they are given.
func body(schema string, more ...string) string {
	quoted, _ := json.Marshal(schema)
	return "{" + strings.Join(append(more, `"schema":`+string(quoted)), ",") + "}"
}

func record(name string, fields ...string) string {
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(fields, ",") + `]}`
}

func optional(name string) string { return `{"name":"` + name + `","type":"int","default":0}` }

const (
	needsPlace    = `{"name":"place","type":"Place"}`
	refersToPlace = `"references":[{"name":"Place","subject":"geo/place","version":1}]`
)
