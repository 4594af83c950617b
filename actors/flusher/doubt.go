package flusher

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/refusal"
)

// mayBeInBucket reports whether the flush's object exists, or may yet come to.
func (fl *flush) mayBeInBucket() bool { return !fl.uploaded || !object.IsUnstored(fl.uploadErr) }

// answerFor returns the answer for a batch of the flush that will not be committed.
//
// Clients take KAFKA_STORAGE_ERROR to mean that nothing was stored. But a recovery from the bucket restores
// the batches of a broker's last objects, as it cannot know which of them were acknowledged. So a batch
// whose object may be there gets the code that means "unknown".
func (fl *flush) answerFor(err error) error {
	if fl.mayBeInBucket() && errors.Is(err, kerr.KafkaStorageError) {
		return refusal.New(kerr.RequestTimedOut, "%v; the batch may or may not be stored", err)
	}
	return err
}

// fail answers all the flush's batches that still wait.
func (fl *flush) fail(err error) { failAll(fl.entries, fl.answerFor(err)) }
