package peer

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzHellosAndFramesThatAreReadCanBeWritten(f *testing.F) {
	var greeting, frame bytes.Buffer
	require.NoError(f, writeHello(&greeting, hello{Node: 1, Cluster: "c"}))
	require.NoError(f, writeFrame(&frame, Request{Kind: 2, Payload: []byte("payload"), Body: strings.NewReader("body"), BodyBytes: 4}))
	f.Add(greeting.Bytes())
	f.Add(frame.Bytes())
	f.Fuzz(func(t *testing.T, sent []byte) {
		if h, err := readHello(bytes.NewReader(sent)); err == nil {
			require.NoError(t, writeHello(io.Discard, h))
		}
		var again bytes.Buffer
		if request, err := readFrame(bytes.NewReader(sent)); err == nil && writeFrame(&again, request) == nil {
			require.True(t, bytes.HasPrefix(sent, again.Bytes()))
		}
	})
}
