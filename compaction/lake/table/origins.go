package table

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// Origins returns the topics whose records a table and its dead-letter table hold. foreign says that
// one of the two holds what no cursor accounts for. Tables that do not exist hold nothing.
func (l Lake) Origins(ctx context.Context, name string) (topics []string, foreign bool, err error) {
	records, err := l.loadIfAny(ctx, name)
	if err != nil {
		return nil, false, err
	}
	letters, err := l.loadIfAny(ctx, name+metadata.DeadLetterSuffix)
	if err != nil || records == nil {
		return nil, letters != nil, err
	}
	foreign = records.Properties()[formatKey] != recordsFormat || letters != nil && letters.Properties()[formatKey] != lettersFormat
	for key := range records.Properties() {
		if strings.HasPrefix(key, cursorKey) {
			var cursor Cursor
			_, unreadable := property(records, key, &cursor)
			topics, foreign = append(topics, cursor.Topic), foreign || unreadable != nil
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), foreign, nil
}

func (l Lake) loadIfAny(ctx context.Context, name string) (*catalog.Table, error) {
	table, err := l.Catalog.Load(ctx, catalog.ParseName(name))
	if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, catalog.ErrNoNamespace) {
		return nil, nil
	}
	return table, err
}
