package object

import "context"

// Split returns a store that keeps the keys which chosen accepts in one store, and the rest in
// another. A listing goes to the store that its prefix is chosen for.
func Split(chosen func(key string) bool, those, rest Store) Store {
	return split{chosen: chosen, those: those, rest: rest}
}

type split struct {
	chosen      func(key string) bool
	those, rest Store
}

func (s split) of(key string) Store {
	if s.chosen(key) {
		return s.those
	}
	return s.rest
}

func (s split) Put(ctx context.Context, key string, data []byte, known ...CRC32C) error {
	return s.of(key).Put(ctx, key, data, known...)
}

func (s split) Get(ctx context.Context, key string, offset int64, into []byte) error {
	return s.of(key).Get(ctx, key, offset, into)
}

func (s split) Delete(ctx context.Context, key string) error { return s.of(key).Delete(ctx, key) }

func (s split) List(ctx context.Context, prefix string, visit func(Info) error) error {
	return s.of(prefix).List(ctx, prefix, visit)
}

func (s split) Folders(ctx context.Context) ([]string, error) {
	some, err := s.those.Folders(ctx)
	if err != nil {
		return nil, err
	}
	others, err := s.rest.Folders(ctx)
	return append(some, others...), err
}
