package peers

import (
	"context"
	"net"
	"os/exec"
)

// ApicurioPath is where Apicurio serves Confluent's API.
const ApicurioPath = "/apis/ccompat/v6"

// Apicurio prepares a schema registry that listens on an address and keeps its schemas in memory.
func Apicurio(ctx context.Context, address string) *exec.Cmd {
	host, port, err := net.SplitHostPort(address)
	jar := ""
	if err == nil {
		jar, err = installed("apicurio", "registry.jar")
	}
	return failing(Command(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx384m",
		"-Dquarkus.http.host="+host, "-Dquarkus.http.port="+port, "-jar", jar), err)
}

// Serializers prepares a run of a Python that has confluent-kafka's schema serializers, and protoc.
func Serializers(ctx context.Context, args ...string) *exec.Cmd {
	python, err := installed("serializers", "bin", "python")
	return failing(Command(ctx, python, args...), err)
}

// Avro prepares a run of a Java source file with Apache Avro's library on the class path.
func Avro(ctx context.Context, source string, args ...string) *exec.Cmd {
	return javaWith(ctx, "avro", []string{"-Xmx256m"}, source, args)
}
