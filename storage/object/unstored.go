package object

import "errors"

// unstored wraps the error of a Put that is known to have had no effect.
type unstored struct{ error }

func (u unstored) Unwrap() error { return u.error }

// Unstored adds to the error of a Put that the object was not written, and never will be. Nil stays nil.
func Unstored(err error) error {
	if err == nil {
		return nil
	}
	return unstored{err}
}

// IsUnstored reports whether a failed Put certainly had no effect.
func IsUnstored(err error) bool { return errors.As(err, new(unstored)) }
