package peer

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// muteConn loses all that is written to it.
type muteConn struct{ net.Conn }

func (muteConn) Write(data []byte) (int, error) { return len(data), nil }

func TestBothEndsCloseALinkThatLosesBytesInOneDirection(t *testing.T) {
	t.Parallel()
	var links []*link
	for _, muteDialled := range []bool{true, false} {
		near, far := net.Pipe()
		mute, err := newLink(t.Context(), muteConn{near}, hello{}, muteDialled)
		require.NoError(t, err)
		other, err := newLink(t.Context(), far, hello{}, !muteDialled)
		require.NoError(t, err)
		links = append(links, mute, other)
	}
	for _, l := range links {
		require.Eventually(t, l.session.IsClosed, time.Minute, 10*time.Millisecond)
	}
}
