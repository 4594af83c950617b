package admin

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
)

// adminVersions runs a test at each version of a request that the broker advertises, which must
// be all from 0 to newest.
func adminVersions(t *testing.T, conn *wire.Conn, key kmsg.Key, newest int16, test func(version int16)) {
	t.Helper()
	require.Contains(t, rig.Ask[*kmsg.ApiVersionsResponse](t, conn, &kmsg.ApiVersionsRequest{}).ApiKeys,
		kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MaxVersion: newest})
	for version := range newest + 1 {
		t.Logf("%s version %d", key.Name(), version)
		test(version)
	}
}

func withVersion[Request kmsg.Request](version int16, request Request) Request {
	request.SetVersion(version)
	return request
}

func adminAddVoter(id int32, port uint16) *kmsg.AddRaftVoterRequest {
	return &kmsg.AddRaftVoterRequest{
		Version: 1, TimeoutMillis: rig.AdminTimeoutMs, VoterID: id, VoterDirectoryID: [16]byte{7}, AckWhenCommitted: true,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: port}},
	}
}
