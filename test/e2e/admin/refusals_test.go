package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestBadAdminRequestsGetKafkasCodesAndChangeNothing(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 2)
		conn := rig.Dial(t, c.Addr())
		state := func() []kmsg.Response {
			return []kmsg.Response{
				rig.Ask[kmsg.Response](t, conn, rig.AdminPage(100, nil)),
				rig.Ask[kmsg.Response](t, conn, rig.AdminDescribe(rig.TopicResource, "t")),
				rig.Ask[kmsg.Response](t, conn, rig.AdminDescribe(rig.BrokerResource, "1")),
			}
		}
		before := state()
		checkAdminRefusals(t, conn, c.DataDir(1))
		require.Equal(t, before, state())
	})
}

// checkAdminRefusals needs a sole broker of id 1 with a topic t of two partitions. Kafka 4.3.1 gives
// the same codes, but UNKNOWN_SERVER_ERROR for growing to a billion.
func checkAdminRefusals(t *testing.T, conn *wire.Conn, logDir string) {
	const logger, group = kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeGroupConfig
	growTwice, editTwice := rig.AdminGrow("t", 3), rig.AdminEdit(rig.TopicResource, "t", "retention.ms=1")
	growTwice.Topics, editTwice.Resources = append(growTwice.Topics, growTwice.Topics...), append(editTwice.Resources, editTwice.Resources...)
	oddElection, foreignVoter, deafVoter := rig.AdminElect("t", 0), adminAddVoter(2, 0), adminAddVoter(2, 0)
	oddElection.ElectionType, foreignVoter.ClusterID, deafVoter.Listeners = 9, new("another"), nil

	for name, refused := range map[string]struct {
		request kmsg.Request
		want    *kerr.Error
	}{
		"create an existing topic":  {rig.AdminCreate("t", 1, 1), kerr.TopicAlreadyExists},
		"create an illegal name":    {rig.AdminCreate("a/b", 1, 1), kerr.InvalidTopicException},
		"create no partitions":      {rig.AdminCreate("u", 0, 1), kerr.InvalidPartitions},
		"create no replicas":        {rig.AdminCreate("u", 1, 0), kerr.InvalidReplicationFactor},
		"create too many replicas":  {rig.AdminCreate("u", 1, 2), kerr.InvalidReplicationFactor},
		"create with an odd config": {rig.AdminCreate("u", 1, 1, "colour=red"), kerr.InvalidConfig},
		"create a billion":          {rig.AdminCreate("u", 1e9, 1), kerr.PolicyViolation},

		"delete an unknown name": {rig.AdminDelete(rig.TopicNamed("u")), kerr.UnknownTopicOrPartition},
		"delete an unknown id":   {rig.AdminDelete(kmsg.DeleteTopicsRequestTopic{TopicID: [16]byte{7}}), kerr.UnknownTopicID},
		"delete by name and id":  {rig.AdminDelete(kmsg.DeleteTopicsRequestTopic{Topic: new("t"), TopicID: [16]byte{7}}), kerr.InvalidRequest},
		"delete by neither":      {rig.AdminDelete(kmsg.DeleteTopicsRequestTopic{}), kerr.InvalidRequest},
		"delete twice":           {rig.AdminDelete(rig.TopicNamed("t"), rig.TopicNamed("t")), kerr.InvalidRequest},

		"grow an unknown topic":       {rig.AdminGrow("u", 3), kerr.UnknownTopicOrPartition},
		"grow to the same size":       {rig.AdminGrow("t", 2), kerr.InvalidPartitions},
		"shrink":                      {rig.AdminGrow("t", 1), kerr.InvalidPartitions},
		"grow twice":                  {growTwice, kerr.InvalidRequest},
		"grow with too few entries":   {rig.AdminGrow("t", 4, []int32{1}), kerr.InvalidReplicaAssignment},
		"grow with too many replicas": {rig.AdminGrow("t", 3, []int32{1, 1}), kerr.InvalidReplicaAssignment},
		"grow to a billion":           {rig.AdminGrow("t", 1e9), kerr.PolicyViolation},

		"page through an unknown topic": {rig.AdminPage(10, nil, "u"), kerr.UnknownTopicOrPartition},
		"page through an illegal name":  {rig.AdminPage(10, nil, "a/b"), kerr.InvalidTopicException},
		"page from another topic":       {rig.AdminPage(10, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "s"}, "t"), kerr.InvalidRequest},
		"page from before the first":    {rig.AdminPage(10, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "t", Partition: -1}, "t"), kerr.InvalidRequest},

		"describe an unknown topic":   {rig.AdminDescribe(rig.TopicResource, "u"), kerr.UnknownTopicOrPartition},
		"describe an illegal name":    {rig.AdminDescribe(rig.TopicResource, "a/b"), kerr.InvalidTopicException},
		"describe another broker":     {rig.AdminDescribe(rig.BrokerResource, "2"), kerr.InvalidRequest},
		"describe a broker by name":   {rig.AdminDescribe(rig.BrokerResource, "one"), kerr.InvalidRequest},
		"describe nobody's loggers":   {rig.AdminDescribe(logger, ""), kerr.InvalidRequest},
		"describe a nameless group":   {rig.AdminDescribe(group, ""), kerr.InvalidRequest},
		"describe an unknown type":    {rig.AdminDescribe(64, "t"), kerr.InvalidRequest},
		"list an unknown type":        {&kmsg.ListConfigResourcesRequest{Version: 1, ResourceTypes: []int8{64}}, kerr.UnsupportedVersion},
		"edit an unknown topic":       {rig.AdminEdit(rig.TopicResource, "u", "retention.ms=1"), kerr.UnknownTopicOrPartition},
		"edit an unknown key":         {rig.AdminEdit(rig.TopicResource, "t", "retention.ms=1", "colour=red"), kerr.InvalidConfig},
		"edit to a bad value":         {rig.AdminEdit(rig.TopicResource, "t", "retention.ms=soon"), kerr.InvalidConfig},
		"edit a key twice":            {rig.AdminEdit(rig.TopicResource, "t", "retention.ms=1", "retention.ms=2"), kerr.InvalidRequest},
		"edit a topic twice":          {editTwice, kerr.InvalidRequest},
		"append to a number":          {rig.AdminEdit(rig.TopicResource, "t", "retention.ms+=1"), kerr.InvalidConfig},
		"edit a static key":           {rig.AdminEdit(rig.BrokerResource, "1", "log.dirs=/elsewhere"), kerr.InvalidRequest},
		"edit an unknown broker":      {rig.AdminEdit(rig.BrokerResource, "2", "log.retention.ms=1"), kerr.InvalidRequest},
		"edit an unknown type":        {rig.AdminEdit(64, "t", "retention.ms=1"), kerr.InvalidRequest},
		"replace in an unknown topic": {rig.AdminReplace(rig.TopicResource, "u", "retention.ms=1"), kerr.UnknownTopicOrPartition},
		"replace with a null":         {rig.AdminReplace(rig.TopicResource, "t", "retention.ms"), kerr.InvalidRequest},
		"replace with a bad value":    {rig.AdminReplace(rig.TopicResource, "t", "retention.ms=soon"), kerr.InvalidConfig},

		"elect the leader again":        {rig.AdminElect("t", 0), kerr.ElectionNotNeeded},
		"elect in an unknown topic":     {rig.AdminElect("u", 0), kerr.UnknownTopicOrPartition},
		"elect in an unknown partition": {rig.AdminElect("t", 2), kerr.UnknownTopicOrPartition},
		"elect by an unknown rule":      {oddElection, kerr.InvalidRequest},
		"reassign an unknown topic":     {rig.AdminReassign("u", []int32{1}), kerr.UnknownTopicOrPartition},
		"reassign to an unknown broker": {rig.AdminReassign("t", []int32{2}), kerr.InvalidReplicaAssignment},
		"reassign to a broker twice":    {rig.AdminReassign("t", []int32{1, 1}), kerr.InvalidReplicaAssignment},
		"reassign to nobody":            {rig.AdminReassign("t", []int32{}), kerr.InvalidReplicaAssignment},
		"cancel no reassignment":        {rig.AdminReassign("t", nil), kerr.NoReassignmentInProgress},
		"move to an unknown directory":  {rig.AdminMove("t", "/elsewhere"), kerr.LogDirNotFound},
		"move an unknown topic":         {rig.AdminMove("u", logDir), kerr.UnknownTopicOrPartition},

		"describe another quorum":      {rig.AdminQuorum("t"), kerr.UnknownTopicOrPartition},
		"unregister an unknown broker": {&kmsg.UnregisterBrokerRequest{BrokerID: 2}, kerr.BrokerIDNotRegistered},
		"add a voter again":            {adminAddVoter(1, 0), kerr.DuplicateVoter},
		"add to another cluster":       {foreignVoter, kerr.InconsistentClusterID},
		"add without a listener":       {deafVoter, kerr.InvalidRequest},
		"remove an unknown voter":      {&kmsg.RemoveRaftVoterRequest{VoterID: 2, VoterDirectoryID: [16]byte{7}}, kerr.VoterNotFound},
		"remove from another cluster":  {&kmsg.RemoveRaftVoterRequest{VoterID: 1, ClusterID: new("another")}, kerr.InconsistentClusterID},
	} {
		assert.ErrorIs(t, kerr.ErrorForCode(rig.AdminCode(t, conn, refused.request)), refused.want, name)
	}
}
