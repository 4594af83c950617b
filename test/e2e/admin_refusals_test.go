package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestBadAdminRequestsGetKafkasCodesAndChangeNothing(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := tarntest.Start(t)
		createTopic(t, c, m, "t", 2)
		conn := dial(t, c.Addr())
		state := func() []kmsg.Response {
			return []kmsg.Response{
				ask[kmsg.Response](t, conn, adminPage(100, nil)),
				ask[kmsg.Response](t, conn, adminDescribe(topicResource, "t")),
				ask[kmsg.Response](t, conn, adminDescribe(brokerResource, "1")),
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
	growTwice, editTwice := adminGrow("t", 3), adminEdit(topicResource, "t", "retention.ms=1")
	growTwice.Topics, editTwice.Resources = append(growTwice.Topics, growTwice.Topics...), append(editTwice.Resources, editTwice.Resources...)
	oddElection, foreignVoter, deafVoter := adminElect("t", 0), adminAddVoter(2, 0), adminAddVoter(2, 0)
	oddElection.ElectionType, foreignVoter.ClusterID, deafVoter.Listeners = 9, new("another"), nil

	for name, refused := range map[string]struct {
		request kmsg.Request
		want    *kerr.Error
	}{
		"create an existing topic":  {adminCreate("t", 1, 1), kerr.TopicAlreadyExists},
		"create an illegal name":    {adminCreate("a/b", 1, 1), kerr.InvalidTopicException},
		"create no partitions":      {adminCreate("u", 0, 1), kerr.InvalidPartitions},
		"create no replicas":        {adminCreate("u", 1, 0), kerr.InvalidReplicationFactor},
		"create too many replicas":  {adminCreate("u", 1, 2), kerr.InvalidReplicationFactor},
		"create with an odd config": {adminCreate("u", 1, 1, "colour=red"), kerr.InvalidConfig},
		"create a billion":          {adminCreate("u", 1e9, 1), kerr.PolicyViolation},

		"delete an unknown name": {adminDelete(topicNamed("u")), kerr.UnknownTopicOrPartition},
		"delete an unknown id":   {adminDelete(kmsg.DeleteTopicsRequestTopic{TopicID: [16]byte{7}}), kerr.UnknownTopicID},
		"delete by name and id":  {adminDelete(kmsg.DeleteTopicsRequestTopic{Topic: new("t"), TopicID: [16]byte{7}}), kerr.InvalidRequest},
		"delete by neither":      {adminDelete(kmsg.DeleteTopicsRequestTopic{}), kerr.InvalidRequest},
		"delete twice":           {adminDelete(topicNamed("t"), topicNamed("t")), kerr.InvalidRequest},

		"grow an unknown topic":       {adminGrow("u", 3), kerr.UnknownTopicOrPartition},
		"grow to the same size":       {adminGrow("t", 2), kerr.InvalidPartitions},
		"shrink":                      {adminGrow("t", 1), kerr.InvalidPartitions},
		"grow twice":                  {growTwice, kerr.InvalidRequest},
		"grow with too few entries":   {adminGrow("t", 4, []int32{1}), kerr.InvalidReplicaAssignment},
		"grow with too many replicas": {adminGrow("t", 3, []int32{1, 1}), kerr.InvalidReplicaAssignment},
		"grow to a billion":           {adminGrow("t", 1e9), kerr.PolicyViolation},

		"page through an unknown topic": {adminPage(10, nil, "u"), kerr.UnknownTopicOrPartition},
		"page through an illegal name":  {adminPage(10, nil, "a/b"), kerr.InvalidTopicException},
		"page from another topic":       {adminPage(10, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "s"}, "t"), kerr.InvalidRequest},
		"page from before the first":    {adminPage(10, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "t", Partition: -1}, "t"), kerr.InvalidRequest},

		"describe an unknown topic":   {adminDescribe(topicResource, "u"), kerr.UnknownTopicOrPartition},
		"describe an illegal name":    {adminDescribe(topicResource, "a/b"), kerr.InvalidTopicException},
		"describe another broker":     {adminDescribe(brokerResource, "2"), kerr.InvalidRequest},
		"describe a broker by name":   {adminDescribe(brokerResource, "one"), kerr.InvalidRequest},
		"describe nobody's loggers":   {adminDescribe(logger, ""), kerr.InvalidRequest},
		"describe a nameless group":   {adminDescribe(group, ""), kerr.InvalidRequest},
		"describe an unknown type":    {adminDescribe(64, "t"), kerr.InvalidRequest},
		"list an unknown type":        {&kmsg.ListConfigResourcesRequest{Version: 1, ResourceTypes: []int8{64}}, kerr.UnsupportedVersion},
		"edit an unknown topic":       {adminEdit(topicResource, "u", "retention.ms=1"), kerr.UnknownTopicOrPartition},
		"edit an unknown key":         {adminEdit(topicResource, "t", "retention.ms=1", "colour=red"), kerr.InvalidConfig},
		"edit to a bad value":         {adminEdit(topicResource, "t", "retention.ms=soon"), kerr.InvalidConfig},
		"edit a key twice":            {adminEdit(topicResource, "t", "retention.ms=1", "retention.ms=2"), kerr.InvalidRequest},
		"edit a topic twice":          {editTwice, kerr.InvalidRequest},
		"append to a number":          {adminEdit(topicResource, "t", "retention.ms+=1"), kerr.InvalidConfig},
		"edit a static key":           {adminEdit(brokerResource, "1", "log.dirs=/elsewhere"), kerr.InvalidRequest},
		"edit an unknown broker":      {adminEdit(brokerResource, "2", "log.retention.ms=1"), kerr.InvalidRequest},
		"edit an unknown type":        {adminEdit(64, "t", "retention.ms=1"), kerr.InvalidRequest},
		"replace in an unknown topic": {adminReplace(topicResource, "u", "retention.ms=1"), kerr.UnknownTopicOrPartition},
		"replace with a null":         {adminReplace(topicResource, "t", "retention.ms"), kerr.InvalidRequest},
		"replace with a bad value":    {adminReplace(topicResource, "t", "retention.ms=soon"), kerr.InvalidConfig},

		"elect the leader again":        {adminElect("t", 0), kerr.ElectionNotNeeded},
		"elect in an unknown topic":     {adminElect("u", 0), kerr.UnknownTopicOrPartition},
		"elect in an unknown partition": {adminElect("t", 2), kerr.UnknownTopicOrPartition},
		"elect by an unknown rule":      {oddElection, kerr.InvalidRequest},
		"reassign an unknown topic":     {adminReassign("u", []int32{1}), kerr.UnknownTopicOrPartition},
		"reassign to an unknown broker": {adminReassign("t", []int32{2}), kerr.InvalidReplicaAssignment},
		"reassign to a broker twice":    {adminReassign("t", []int32{1, 1}), kerr.InvalidReplicaAssignment},
		"reassign to nobody":            {adminReassign("t", []int32{}), kerr.InvalidReplicaAssignment},
		"cancel no reassignment":        {adminReassign("t", nil), kerr.NoReassignmentInProgress},
		"move to an unknown directory":  {adminMove("t", "/elsewhere"), kerr.LogDirNotFound},
		"move an unknown topic":         {adminMove("u", logDir), kerr.UnknownTopicOrPartition},

		"describe another quorum":      {adminQuorum("t"), kerr.UnknownTopicOrPartition},
		"unregister an unknown broker": {&kmsg.UnregisterBrokerRequest{BrokerID: 2}, kerr.BrokerIDNotRegistered},
		"add a voter again":            {adminAddVoter(1, 0), kerr.DuplicateVoter},
		"add to another cluster":       {foreignVoter, kerr.InconsistentClusterID},
		"add without a listener":       {deafVoter, kerr.InvalidRequest},
		"remove an unknown voter":      {&kmsg.RemoveRaftVoterRequest{VoterID: 2, VoterDirectoryID: [16]byte{7}}, kerr.VoterNotFound},
		"remove from another cluster":  {&kmsg.RemoveRaftVoterRequest{VoterID: 1, ClusterID: new("another")}, kerr.InconsistentClusterID},
	} {
		assert.ErrorIs(t, kerr.ErrorForCode(adminCode(t, conn, refused.request)), refused.want, name)
	}
}
