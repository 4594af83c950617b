//go:build !linux

package slack

// Loosen does nothing: only Linux has timer slack.
func Loosen() {}
