package rig

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/tarntest"
)

// Pick spells some fields of each row of a list in an answer of the API.
func Pick(t require.TestingT, answer, list string, fields ...string) (rows []string) {
	var lists map[string]json.RawMessage
	var all []map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(answer), &lists), answer)
	require.NoError(t, json.Unmarshal(lists[list], &all), answer)
	for _, row := range all {
		var text string
		for _, field := range fields {
			text += " " + string(row[field])
		}
		rows = append(rows, text[1:])
	}
	return rows
}

func HTTPGet(t require.TestingT, url string) (status int, body string) {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	bytes, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(bytes)
}

// Metric adds up a node's samples whose name and labels begin with prefix.
func Metric(t require.TestingT, c *tarntest.Cluster, id int, prefix string) (sum float64) {
	_, body := HTTPGet(t, c.URL(id)+"/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			require.NoError(t, err)
			sum += value
		}
	}
	return sum
}
