package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/object/probe"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// The statuses of a storeTrial.
const (
	trialOK      = "ok"
	trialFailed  = "failed"
	trialSkipped = "skipped"
)

// storeTrial is what became of one kind of call in one place.
type storeTrial struct {
	Place  string     `json:"place"`
	Call   probe.Call `json:"call"`
	Status string     `json:"status"`
	Millis int64      `json:"ms"`
	Error  string     `json:"error,omitempty"`
	// Needs is the permission that the call takes, if the store denied it.
	Needs string `json:"needs,omitempty"`
}

const azureBlobs = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/"

// permissions has, for each kind of bucket, its provider's names for what the calls need.
var permissions = map[string]map[probe.Call]string{
	settings.S3Backend: {
		probe.Write: "s3:PutObject (and kms:GenerateDataKey, with a KMS key)",
		probe.Read:  "s3:GetObject (and kms:Decrypt, with a KMS key)",
		probe.List:  "s3:ListBucket", probe.Delete: "s3:DeleteObject",
	},
	settings.GCSBackend: {
		probe.Write: "storage.objects.create", probe.Read: "storage.objects.get",
		probe.List: "storage.objects.list", probe.Delete: "storage.objects.delete",
	},
	settings.AzureBackend: {
		probe.Write: azureBlobs + "write", probe.Read: azureBlobs + "read",
		probe.List: azureBlobs + "read", probe.Delete: azureBlobs + "delete",
	},
}

// tryStore tries every place in which a node keeps objects. Its error names the calls that failed.
func tryStore(ctx context.Context, sources settings.Sources) ([]storeTrial, error) {
	trials := []storeTrial{}
	values, _, err := settings.Load(sources)
	if err != nil {
		return trials, err
	}
	if !settings.UrsaStorageEnable.Of(values) {
		return trials, errors.New("there is no object store to try, since ursa.storage.enable is not true")
	}
	var failed []string
	for _, place := range placesOf(values) {
		if place.Backend == settings.LocalBackend && place.Path == "" { // A controller's settings may lack it.
			return trials, errors.New("there is no object store to try, since ursa.storage.path is not set")
		}
		store, err := node.OpenPlace(values, place, nil)
		if err != nil {
			return trials, err
		}
		for _, outcome := range probe.Run(ctx, store, settings.TarnObjectTimeout.Of(values)) {
			trial := trialOf(outcome, place.Backend)
			trial.Place = values.PlaceName(place)
			trials = append(trials, trial)
			if trial.Status == trialFailed && !slices.Contains(failed, string(trial.Call)) {
				failed = append(failed, string(trial.Call))
			}
		}
	}
	if trial, unusable := tryWarehouseName(values); unusable {
		trials = append(trials, trial)
		if trial.Status == trialFailed {
			failed = append(failed, string(trial.Call))
		}
	}
	if len(failed) > 0 {
		return trials, fmt.Errorf("the object store fails these calls: %s", strings.Join(failed, ", "))
	}
	return trials, nil
}

// tryWarehouseName reports a place that tables cannot use. That is a failure only if it was chosen for them.
func tryWarehouseName(values *settings.Values) (trial storeTrial, unusable bool) {
	trial.Call, trial.Status, trial.Place = "tables", trialSkipped, node.WarehouseURL(values)
	if settings.TarnIcebergWarehouse.Of(values) != "" {
		trial.Status = trialFailed
	}
	err := catalog.CheckWarehouseURL(trial.Place)
	if err == nil || values.UsesS3Tables() {
		return trial, false
	}
	trial.Error = err.Error()
	return trial, true
}

func placesOf(values *settings.Values) []settings.Place {
	places := slices.Compact([]settings.Place{values.WALPlace(), values.CompactedPlace()})
	if warehouse, isSet := settings.PlaceAt(settings.TarnIcebergWarehouse.Of(values)); isSet {
		places = append(places, warehouse)
	}
	return places
}

func trialOf(outcome probe.Outcome, backend string) storeTrial {
	trial := storeTrial{Call: outcome.Call, Status: trialOK, Millis: outcome.Took.Milliseconds()}
	if outcome.Err == nil {
		return trial
	}
	trial.Status, trial.Error = trialFailed, outcome.Err.Error()
	if errors.Is(outcome.Err, probe.ErrNotTried) {
		trial.Status = trialSkipped
	}
	if errors.Is(outcome.Err, fs.ErrPermission) && !remote.IsUnrecognised(outcome.Err) {
		trial.Needs = permissions[backend][outcome.Call]
	}
	return trial
}

func printTrials(w io.Writer, trials []storeTrial) error {
	if len(trials) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTATUS\tCALL\tPLACE\tTIME OR REASON")
	for _, trial := range trials {
		detail := strings.Join(strings.Fields(trial.Error), " ")
		if trial.Status == trialOK {
			detail = fmt.Sprintf("%d ms", trial.Millis)
		} else if trial.Needs != "" {
			detail = "needs " + trial.Needs + ": " + detail
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", trial.Status, trial.Call, trial.Place, detail)
	}
	return table.Flush()
}
