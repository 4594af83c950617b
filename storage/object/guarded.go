package object

import "context"

// Guarded returns a store that asks permit before each Put and Delete, and fails those that it refuses.
func Guarded(store Store, permit func(context.Context) error) Store {
	return guarded{Store: store, permit: permit}
}

type guarded struct {
	Store
	permit func(context.Context) error
}

func (g guarded) Put(ctx context.Context, key string, data []byte, known ...CRC32C) error {
	if err := g.permit(ctx); err != nil {
		return Unstored(err)
	}
	return g.Store.Put(ctx, key, data, known...)
}

func (g guarded) Delete(ctx context.Context, key string) error {
	if err := g.permit(ctx); err != nil {
		return err
	}
	return g.Store.Delete(ctx, key)
}
