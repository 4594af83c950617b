// Package slack gives a server on Linux a timer slack of 1 ms.
//
// Whenever a process that was idle makes a system call, Go's runtime wakes a monitor thread, which
// then naps for 20 µs at a time. For a broker that keeps up with its clients that is every request,
// and about a quarter of its CPU time. With slack, one nap spans several requests. In return, timers
// may fire 1 ms late, and goroutines may wait 2 ms longer behind a system call that blocks.
//
// A thread gets its slack from the one that starts it, and the monitor starts before any of our code.
// So the program sets the slack and then replaces itself with itself, under the same process id.
package slack
