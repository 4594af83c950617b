package object

import (
	"context"
	"errors"
)

var errFound = errors.New("found")

// Exists reports whether any key starts with prefix. It asks for a listing, which only a store that
// works can give, so a proxy's "not found" is an error and no answer.
func Exists(ctx context.Context, store Store, prefix string) (bool, error) {
	err := store.List(ctx, prefix, func(Info) error { return errFound })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
