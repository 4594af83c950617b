package peers

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
)

// Spark prepares a run of a Java source file with Spark and Iceberg's runtime on the class path.
func Spark(ctx context.Context, source string, args ...string) *exec.Cmd {
	options := []string{"-Xmx1g"}
	for _, opened := range []string{"java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
		options = append(options, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	return javaWith(ctx, "spark", options, source, args)
}

// Iceberg prepares a run of a Java source file with Iceberg's REST catalog server on the class path.
func Iceberg(ctx context.Context, source string, args ...string) *exec.Cmd {
	return javaWith(ctx, "iceberg", []string{"-Xmx256m"}, source, args)
}

func javaWith(ctx context.Context, peer string, options []string, source string, args []string) *exec.Cmd {
	libs, err := installed(peer, "libs")
	common := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC", "-cp", filepath.Join(libs, "*"), source}
	return failing(Command(ctx, "java", slices.Concat(options, common, args)...), err)
}
