package iceberg

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

// A table has no ACLs of its own. It is under those of every topic that writes or wrote to it, and a
// table without any is under those of a topic that has the table's dotted name.

// writerOf returns the topic that writes to a table, be it as its records' table or as its dead letters'.
func (c call) writerOf(name catalog.Name) (topic string, written bool) {
	image := c.image()
	tables := []string{name.String(), strings.TrimSuffix(name.String(), metadata.DeadLetterSuffix)}
	for _, table := range tables {
		if writer := image.TopicOfTable(table); writer != nil {
			return writer.Name, true
		}
	}
	for deleted := range image.Deleted.Values() { // Their last records are still to come.
		if slices.Contains(tables, deleted.Topic.Table) {
			return deleted.Topic.Name, true
		}
	}
	return "", false
}

// topicFor returns the topic that a name alone puts a table under.
func (c call) topicFor(name catalog.Name) string {
	if writer, written := c.writerOf(name); written {
		return writer
	}
	return name.String()
}

// topicsOf returns the topics that a table is under. Pointing a topic of one's own at the table of a
// deleted one, or at an engine's, must not open it.
func (c call) topicsOf(t *catalog.Table) ([]string, error) {
	topics, last := table.Topics(t), len(t.Name)-1
	if base, letters := strings.CutSuffix(t.Name[last], metadata.DeadLetterSuffix); letters && table.MadeByTarn(t) {
		records, err := c.catalog.Load(c.Context(), append(slices.Clone(t.Name[:last]), base))
		if err == nil {
			topics = append(topics, table.Topics(records)...)
		} else if !errors.Is(err, catalog.ErrNoTable) {
			return nil, err
		}
	}
	writer, written := c.writerOf(t.Name)
	if len(topics) == 0 && (!written || !table.MadeByTarn(t)) {
		topics = append(topics, t.Name.String())
	}
	if written {
		topics = append(topics, writer)
	}
	return topics, nil
}

// maySee goes by the name, so that a listing reads no table's metadata.
func (c call) maySee(name catalog.Name) bool {
	return c.caller.Unrestricted() || c.caller.OnTopic(acl.Describe, c.topicFor(name)) == nil
}

func (c call) mayUse(t *catalog.Table, operations ...acl.Operation) error {
	if c.caller.Unrestricted() {
		return nil
	}
	topics, err := c.topicsOf(t)
	for _, topic := range topics {
		for _, operation := range operations {
			if err := c.caller.OnTopic(operation, topic); err != nil {
				return err
			}
		}
	}
	return err
}

// mayCreate is Kafka's rule for creating a topic.
func (c call) mayCreate(name catalog.Name) error {
	if c.caller.Unrestricted() || c.caller.OnCluster(acl.Create) == nil {
		return nil
	}
	return c.caller.OnTopic(acl.Create, c.topicFor(name))
}

// mayPlace guards the choice of a location, which could cover files that others have left, or keep
// their tables out of a whole folder.
func (c call) mayPlace(name catalog.Name, location, current string) error {
	if location == "" || location == current || c.catalog.MightChoose(name, location) {
		return nil
	}
	if err := c.caller.OnCluster(acl.Alter); err != nil {
		return fmt.Errorf("choose a table's location: %w", err)
	}
	return nil
}

func (c call) mayRemove(name catalog.Name, operations ...acl.Operation) error {
	if c.caller.Unrestricted() {
		return nil
	}
	t, err := c.catalog.Load(c.Context(), name)
	if err == nil {
		return c.mayUse(t, operations...)
	}
	if !errors.Is(err, catalog.ErrNoTable) && c.caller.OnCluster(acl.Alter) == nil {
		return nil // Somebody must be able to drop a table whose metadata is damaged.
	}
	return err
}

// mayCommit also ties the change to the table that was checked, which could be replaced meanwhile.
func (c call) mayCommit(change *catalog.Change) error {
	if c.caller.Unrestricted() {
		return nil
	}
	var current string
	t, err := c.catalog.Load(c.Context(), change.Name)
	if change.Creates() && errors.Is(err, catalog.ErrNoTable) {
		err = c.mayCreate(change.Name)
	} else if err == nil {
		err = c.mayUse(t, acl.Read, acl.Alter) // The answer is the table.
		current, change.Requirements = t.Location(), append(change.Requirements, ice.AssertTableUUID(t.TableUUID()))
	}
	for _, update := range change.Updates {
		if err != nil || update.Action() != ice.UpdateSetLocation {
			continue
		}
		var set struct{ Location string }
		err = catalog.DecodeUpdate(update, &set)
		if err == nil {
			err = c.mayPlace(change.Name, set.Location, current)
		}
	}
	return err
}
