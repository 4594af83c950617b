package main

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// usage is what a process has used since it started, over all its threads.
type usage struct {
	cpuSeconds  float64 // User and system.
	residentMiB float64
	peakMiB     float64
	stopped     bool
}

func (n *node) usage() (usage, error) {
	process, err := procfs.NewProc(n.running.Process.Pid)
	if err != nil {
		return usage{}, err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	return usage{
		cpuSeconds: stat.CPUTime(), stopped: stat.State == "T",
		residentMiB: float64(status.VmRSS) / mebibyte, peakMiB: float64(status.VmHWM) / mebibyte,
	}, errors.Join(statErr, statusErr)
}

// usage adds up the nodes' usage.
func (c *cluster) usage() (sum usage, err error) {
	for _, n := range c.nodes {
		used, err := n.usage()
		if err != nil {
			return usage{}, err
		}
		sum = usage{cpuSeconds: sum.cpuSeconds + used.cpuSeconds, residentMiB: sum.residentMiB + used.residentMiB, peakMiB: sum.peakMiB + used.peakMiB}
	}
	return sum, nil
}

type cost struct {
	cpuSeconds, wallSeconds, peakMiB float64
}

func (c cost) perGiB(mib int) float64 { return c.cpuSeconds * 1024 / float64(mib) }

func (c cost) rate(mib int) float64 { return float64(mib) / c.wallSeconds }

// cost returns what the nodes together spent while load ran.
func (c *cluster) cost(load func() error) (cost, error) {
	before, err := c.usage()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := load(); err != nil {
		return cost{}, err
	}
	took := time.Since(began)
	after, err := c.usage()
	return cost{cpuSeconds: after.cpuSeconds - before.cpuSeconds, wallSeconds: took.Seconds(), peakMiB: after.peakMiB}, err
}

// metric adds up a metric over the nodes.
func (c *cluster) metric(prefix string) (sum float64, err error) {
	for _, n := range c.nodes {
		value, err := n.metric(prefix)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

// metric adds up the samples whose name and labels begin with prefix.
func (n *node) metric(prefix string) (sum float64, err error) {
	response, err := http.Get("http://" + n.http + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	for line := range strings.Lines(string(body)) {
		if err == nil && strings.HasPrefix(line, prefix) {
			var value float64
			value, err = strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum, err
}
