package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(updateFeatures, versions{0, 2}, onCluster(acl.Alter, refuseAtTop)) }

// The types of a feature update run from upgrade to unsafe downgrade.
const firstUpgradeType, lastUpgradeType = 1, 3

// updateFeatures accepts only updates that change nothing. As in Kafka, one refusal fails them all.
func updateFeatures(c *call, request *kmsg.UpdateFeaturesRequest) *kmsg.UpdateFeaturesResponse {
	response := kmsg.NewPtrUpdateFeaturesResponse()
	for _, update := range request.FeatureUpdates {
		var err error
		if request.Version >= 1 && (update.UpgradeType < firstUpgradeType || update.UpgradeType > lastUpgradeType) {
			err = refusal.New(kerr.InvalidUpdateVersion, "%d is not a type of update", update.UpgradeType)
		} else if level, known := features[update.Feature]; !known {
			err = refusal.New(kerr.InvalidUpdateVersion, "there is no feature %.100q", update.Feature)
		} else if update.MaxVersionLevel != level {
			err = refusal.New(kerr.InvalidUpdateVersion, "feature %.100q cannot be set to level %d: Tarn supports only level %d",
				update.Feature, update.MaxVersionLevel, level)
		}
		if err != nil {
			return &kmsg.UpdateFeaturesResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
		}
		response.Results = append(response.Results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature})
	}
	return response
}
