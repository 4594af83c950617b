package node

import (
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/settings"
)

// NewLog returns a logger that writes lines for people, or else JSON.
func NewLog(w io.Writer, forPeople, color bool) zerolog.Logger {
	if forPeople {
		w = zerolog.ConsoleWriter{Out: w, NoColor: !color, TimeFormat: time.TimeOnly + ".000"}
	}
	return zerolog.New(zerolog.SyncWriter(w)).Level(zerolog.InfoLevel).Hook(zerolog.HookFunc(
		func(e *zerolog.Event, _ zerolog.Level, _ string) { // The library's own stamps are whole seconds.
			e.Str(zerolog.TimestampFieldName, time.Now().Format("2006-01-02T15:04:05.000Z07:00"))
		}))
}

// firstLogLevel returns the level that the settings ask for, or else that of the logger which the node was given.
func firstLogLevel(values *settings.Values, given zerolog.Logger) zerolog.Level {
	if settings.TarnLogLevel.IsSet(values) {
		return settings.TarnLogLevel.Of(values)
	}
	return given.GetLevel()
}

// LoadSettings loads a node's settings, and logs the keys that have no effect.
func LoadSettings(sources settings.Sources, log zerolog.Logger) (*settings.Values, error) {
	values, notices, err := settings.Load(sources)
	for _, notice := range notices {
		if notice.Warning {
			log.Warn().Msg(notice.Text)
		} else {
			log.Info().Msg(notice.Text)
		}
	}
	return values, err
}
