package admin

import (
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

// rootLogger is the name of a node's one logger.
const rootLogger = "root"

// LogLevel is the level of one node's log, which can change while it runs. It is safe for concurrent use.
type LogLevel struct{ level atomic.Int32 }

// NewLogLevel returns a level, and a copy of a logger that follows it, as do all those derived from the copy.
func NewLogLevel(log zerolog.Logger, first zerolog.Level) (*LogLevel, zerolog.Logger) {
	l := &LogLevel{}
	l.level.Store(int32(first))
	return l, log.Level(zerolog.TraceLevel).Sample(l).Hook(l)
}

// Sample drops a line before it is put together.
func (l *LogLevel) Sample(level zerolog.Level) bool { return int32(level) >= l.level.Load() }

// Run drops the lines of the loggers that have a sampler of their own.
func (l *LogLevel) Run(event *zerolog.Event, level zerolog.Level, _ string) {
	if !l.Sample(level) {
		event.Discard()
	}
}

func (l *LogLevel) describe() []settings.Description {
	name := strings.ToUpper(zerolog.Level(l.level.Load()).String())
	return []settings.Description{{Name: rootLogger, Value: &name, Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig}}
}

// AlterLogger changes this broker's log level until it restarts. It needs no quorum.
func (c *Configs) AlterLogger(edit plan.ConfigEdit) error {
	if edit.Replace {
		return refusal.New(kerr.InvalidRequest, "a log level is changed with IncrementalAlterConfigs")
	}
	if err := c.checkIsSelf(edit.Name); err != nil {
		return err
	}
	if len(edit.Changes) == 0 {
		return nil
	}
	var level zerolog.Level
	for i, change := range edit.Changes {
		switch {
		case change.Op != settings.Set && change.Op != settings.Delete:
			return refusal.New(kerr.InvalidRequest, "a log level can only be set")
		case change.Key != rootLogger:
			return refusal.New(kerr.InvalidConfig, "there is no logger %.100q: the only one is %s", change.Key, rootLogger)
		case change.Op == settings.Delete || change.Value == nil:
			return refusal.New(kerr.InvalidRequest, "the logger %s must have a level", rootLogger)
		case i > 0:
			return refusal.New(kerr.InvalidRequest, "%s is changed twice in one request", rootLogger)
		}
		var err error
		level, err = settings.ParseLogLevel(*change.Value)
		if err != nil {
			return refusal.New(kerr.InvalidConfig, "the level is %.20q, but %v", *change.Value, err)
		}
	}
	if !edit.ValidateOnly {
		c.LogLevel.level.Store(int32(level))
		// No level holds this line back, so that a log which falls silent says why.
		always := c.Node.Log.Log().Stringer(zerolog.LevelFieldName, zerolog.InfoLevel)
		always.Str("principal", edit.By.Principal).Stringer("to", level).Msg("the log level has changed")
	}
	return nil
}
