package group

import "time"

// StreamsSettings are the settings in force for one streams group.
type StreamsSettings struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration // The least time between two target assignments.
	InitialDelay       time.Duration // How long a group that was empty waits for more members.
	MaxSize            int
	Standbys           int // Of each stateful task.
}
