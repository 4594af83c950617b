package settings

import "time"

// initialTaskDelay is the default of Kafka's log.initial.task.delay.ms.
const initialTaskDelay = 30 * time.Second

// FirstCheck returns how long a check that recurs at an interval waits before its first run. If that were the
// whole interval, restarts and changes of leader could put retention or expiry off for ever.
func FirstCheck(interval time.Duration) time.Duration { return min(interval, initialTaskDelay) }
