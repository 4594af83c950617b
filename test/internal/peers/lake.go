package peers

import (
	"context"
	"errors"
	"os"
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

// Trino prepares a server that runs in a folder, whose etc has config.properties and the catalogs.
func Trino(ctx context.Context, dir string) *exec.Cmd {
	home, err := installed("trino", "opt", "trino-server")
	if err == nil { // Each of the others would only slow its start.
		err = errors.Join(os.Mkdir(filepath.Join(dir, "plugin"), 0o755),
			os.Symlink(filepath.Join(home, "plugin", "iceberg"), filepath.Join(dir, "plugin", "iceberg")))
	}
	cmd := Command(ctx, "java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseG1GC", "-Djdk.attach.allowAttachSelf=true",
		"-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-Dconfig=etc/config.properties", "-cp", filepath.Join(home, "lib", "*"), "io.trino.server.TrinoServer")
	cmd.Dir = dir
	return failing(cmd, err)
}
