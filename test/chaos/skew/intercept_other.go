//go:build !linux || !amd64

package skew

import "sync/atomic"

func intercept(*atomic.Int64) bool { return false }
