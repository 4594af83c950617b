package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sampled() *bench {
	return &bench{groups: []string{"bulk", "puts", "failover"}, samples: map[series][]float64{
		{classic, produceCPU}:      {0.9, 0.5, 0.6},
		{kafka, produceCPU}:        {2, 2.8},
		{classic, produceRate}:     {400},
		{kafka, produceRate}:       {500},
		{diskless, produceCPU}:     {1},
		{slowStore, idleRequests}:  {0},
		{diskless, leaderSilenced}: {3.14159},
	}}
}

func TestTableShowsMediansRangesRatiosAndVerdicts(t *testing.T) {
	var table strings.Builder
	sampled().printTable(&table)

	assert.Equal(t, []string{
		"| Broker CPU to produce (s/GiB) | classic | 0.600 (0.500–0.900) | 2.40 (2.00–2.80) | 0.250 | ≤ 0.5, met |",
		"| Produce throughput (MiB/s) | classic | 400 | 500 | 0.800 | ≥ 1, **missed** |",
		"| Requests to the store in an idle minute | diskless | 0.000 |  |  | ≤ 0, met |",
		"| Next write after SIGSTOP of the leader (s) | diskless | 3.14 |  |  |  |",
	}, strings.Split(strings.TrimSpace(table.String()), "\n")[4:])
}

func TestOneRoundIsEnoughToMissATargetThatMustAlwaysHold(t *testing.T) {
	var table strings.Builder
	(&bench{groups: []string{"acks"}, samples: map[series][]float64{{slowStore, tailingGets}: {1, 2, 1}}}).printTable(&table)
	assert.Contains(t, table.String(), "| 1.00 (1.00–2.00) |  |  | ≤ 1, **missed** |")
}

func TestPlotHasABarForEachTarget(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plot.svg")
	require.NoError(t, writePlot(path, sampled().results()))
	text, err := os.ReadFile(path)
	require.NoError(t, err)

	var plot struct {
		Bars []struct {
			Width int `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	require.NoError(t, xml.Unmarshal(text, &plot))
	require.Len(t, plot.Bars, 3)
	assert.Equal(t, []int{targetWidth / 2, targetWidth * 5 / 4, 0}, []int{plot.Bars[0].Width, plot.Bars[1].Width, plot.Bars[2].Width})
}

func TestALaterRunReplacesOnlyItsOwnRows(t *testing.T) {
	first := sampled()
	first.keep = filepath.Join(t.TempDir(), "rows.json")
	require.NoError(t, first.loadKept())
	require.NoError(t, first.saveKept())

	later := &bench{keep: first.keep, groups: []string{"diskless", "puts"}, samples: map[series][]float64{
		{diskless, produceCPU}: {1}, {kafka, produceCPU}: {10}, {slowStore, idleRequests}: {7},
	}}
	require.NoError(t, later.loadKept())
	var judged []float64
	for _, r := range later.results() {
		judged = append(judged, r.judged())
	}
	assert.InDeltaSlice(t, []float64{0.25, 0.8, 0.1, 7, 3.14159}, judged, 1e-9)

	later.rounds++
	require.ErrorContains(t, later.loadKept(), "its rows are from `-size 0 -rounds 0`")
}
