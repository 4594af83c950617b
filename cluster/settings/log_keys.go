package settings

import "github.com/rs/zerolog"

// TarnLogLevel is the level at which a node starts.
var TarnLogLevel = define(nodeSection, "tarn.logger.level", logLevel, "INFO",
	"The least severe lines that the node logs. A broker's can be [changed while it runs](../guides/monitoring.md#the-log-level).")

var logLevel = convert(oneOf("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"), zerolog.ParseLevel)

// ParseLogLevel reads a level by its name in Kafka. Its error completes the sentence "the value ...".
func ParseLogLevel(text string) (zerolog.Level, error) { return logLevel.parse(text) }
