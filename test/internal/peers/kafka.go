package peers

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// KafkaVersion is the release of Apache Kafka that pom.xml pins.
const KafkaVersion = "4.3.1"

// Java prepares a short run of a main class or a source file, with Kafka's jars on the class path.
// Its JVM starts fast rather than runs fast. Warnings go to standard error.
func Java(ctx context.Context, main string, args ...string) *exec.Cmd {
	options := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx512m"}
	return java(ctx, options, "WARN", main, args)
}

// SmallJava is Java for a program that runs beside others for minutes, and holds little.
func SmallJava(ctx context.Context, main string, args ...string) *exec.Cmd {
	options := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx128m", "-XX:-UsePerfData"}
	return java(ctx, options, "WARN", main, args)
}

// FormatKafka has Kafka's storage tool format the directories that a properties file names.
// Options go to the tool.
func FormatKafka(ctx context.Context, propertiesPath string, options ...string) error {
	const clusterID = "dGFybi1wZWVyLWthZmthMQ"
	cmd := Java(ctx, "kafka.tools.StorageTool", append([]string{"format", "--cluster-id", clusterID, "--config", propertiesPath}, options...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("format Kafka's directories: %w\n%s", err, output)
	}
	return nil
}

// KafkaBroker prepares a Kafka node whose directories are formatted. It has the JVM options and the
// log level that kafka-server-start.sh gives by default, and logs to standard error.
func KafkaBroker(ctx context.Context, propertiesPath string) *exec.Cmd {
	return java(ctx, stockOptions("-Xmx1G", "-Xms1G"), "INFO", "kafka.Kafka", []string{propertiesPath})
}

// PerfTool is Java with the JVM options that the scripts of Kafka's perf tools give by default.
func PerfTool(ctx context.Context, main string, args ...string) *exec.Cmd {
	return java(ctx, stockOptions("-Xmx512M"), "WARN", main, args)
}

func stockOptions(heap ...string) []string {
	return append(heap, "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true")
}

func java(ctx context.Context, options []string, logLevel, main string, args []string) *exec.Cmd {
	libs, err := installed("kafka", "libs")
	logging := filepath.Join(libs, "..", "..", "..", "test", "internal", "peers", "log4j2.properties")
	common := []string{
		"-Dlog4j2.configurationFile=" + logging, "-Dpeer.log.level=" + logLevel,
		"-cp", filepath.Join(libs, "*"), main,
	}
	return failing(Command(ctx, "java", slices.Concat(options, common, args)...), err)
}
