package catalog

import (
	"context"
	"errors"
	"slices"
)

// isAwaited reports whether some topic's table belongs in a namespace, at any depth.
func (b *Builtin) isAwaited(namespace Name) bool {
	for topic := range b.raft.Image().TopicsWithTables() {
		table := ParseName(topic.Table)
		if len(namespace) < len(table) && slices.Equal(namespace, table[:len(namespace)]) {
			return true
		}
	}
	return false
}

// createAwaited makes a missing namespace that a topic's table belongs in, and those that hold it, ahead of the
// table's writer. DuckDB asks about a namespace only once, so if it were told that there is none, it would not find
// the table even after the table was made.
func (b *Builtin) createAwaited(ctx context.Context, namespace Name) error {
	for depth := 1; depth <= len(namespace); depth++ {
		err := b.CreateNamespace(ctx, namespace[:depth], nil)
		if err != nil && !errors.Is(err, ErrNamespaceExists) {
			return err
		}
	}
	return nil
}
