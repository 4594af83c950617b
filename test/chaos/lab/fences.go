package lab

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// fencingMessage begins what the quorum's leader logs when it takes a node for dead.
const fencingMessage = "fencing a node: "

// WatchFences adds to the history each fencing that a node logs until stop is called. It follows the logs as
// they grow, since the times in them are those of clocks that a fault may have set wrong.
func (l *Lab) WatchFences() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching errgroup.Group
	for _, n := range l.Nodes {
		watching.Go(func() error { return n.watchFences(ctx) })
	}
	return func() error {
		cancel()
		return watching.Wait()
	}
}

func (n *Node) watchFences(ctx context.Context) error {
	log, err := os.Open(n.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	var line []byte
	for reader := bufio.NewReader(log); ; {
		more, err := reader.ReadBytes('\n')
		line = append(line, more...)
		switch {
		case err == nil:
			n.recordFence(line)
			line = nil
		case !errors.Is(err, io.EOF):
			return err
		case !Sleep(ctx, pollInterval):
			return nil
		}
	}
}

func (n *Node) recordFence(line []byte) {
	var entry struct {
		Peer    int    `json:"peer"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(line, &entry) // What is not JSON tells of no fencing.
	if reason, found := strings.CutPrefix(entry.Message, fencingMessage); found {
		fenced := fmt.Sprint("node-", entry.Peer)
		n.lab.History.Add(history.Op{Kind: history.Fence, Client: n.String(), Value: fenced, Note: reason})
	}
}
