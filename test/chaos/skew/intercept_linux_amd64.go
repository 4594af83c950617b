package skew

import "sync/atomic"

// intercept adds seconds to each later reading of the wall clock, and reports whether it could.
//
// Go calls no C library for the time, so libfaketime does nothing. It calls the kernel's clock_gettime
// through a variable of the runtime, and this points that variable at a function which wraps the kernel's.
func intercept(seconds *atomic.Int64) bool
