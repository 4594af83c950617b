package compactor

import "context"

// usesBucket reports whether the cluster has a diskless topic, or has written to one.
func (c *compactor) usesBucket() bool {
	return c.State.Summary().Applied > 0 || c.State.Image().HasDisklessTopics()
}

// copyState runs on every node, so that one that has lost the duty lets go of it.
func (c *compactor) copyState(ctx context.Context, s standing) error {
	switch {
	case !s.first:
		c.Copier.Resign()
	case c.Copier.Begun() || c.usesBucket():
		return c.Copier.Copy(ctx)
	}
	return nil
}

func (c *compactor) copyOffsets(ctx context.Context, s standing) error {
	if s.epoch == 0 || !c.usesBucket() { // A node that is fenced may have older offsets than its successor.
		return nil
	}
	return c.CopyOffsets(ctx)
}
