//go:build compat

package compat

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestKcat(t *testing.T) {
	t.Parallel()
	addr := startTarn(t).Addr()
	inBothModes(t, func(t *testing.T, m mode) {
		topic := m.name
		createTopic(t, addr, topic, 1, m.configs())
		kcat := func(input string, args ...string) string {
			return run(t, peers.Kcat(patient(t), append([]string{"-b", addr}, args...)...), input)
		}
		assert.Contains(t, kcat("", "-L"), fmt.Sprintf("topic %q with 1 partitions", topic))

		// A size of -1 is null, which -Z makes of an empty key or value.
		const format = "%o %K:%k %S:%s %h\n"
		var want []string
		for _, codec := range allCodecs {
			value := strings.Repeat(codec, 100)
			kcat("k:"+value+"\n:no key\nno value:\n",
				"-P", "-t", topic, "-K:", "-Z", "-z", codec, "-H", "codec="+codec, "-X", "enable.idempotence=true")
			want = append(want,
				fmt.Sprintf("%d 1:k %d:%s codec=%s", len(want), len(value), value, codec),
				fmt.Sprintf("%d -1: 6:no key codec=%s", len(want)+1, codec),
				fmt.Sprintf("%d 8:no value -1: codec=%s", len(want)+2, codec))
		}
		readAsGroup := func() []string {
			return lines(kcat("", "-G", m.name, "-X", "auto.offset.reset=earliest", "-X", "check.crcs=true", "-e", "-f", format, topic))
		}
		requireSameLines(t, want, readAsGroup())

		stored := readTopic(t, addr, topic, len(want))
		for i, codec := range allCodecs {
			assert.Equal(t, codec, allCodecs[stored[3*i].Attrs.CompressionType()])
			assert.GreaterOrEqual(t, stored[3*i].ProducerID, int64(0))
		}

		kcat("empty:\n", "-P", "-t", topic, "-K:")
		requireSameLines(t, []string{"15 5:empty 0: "}, readAsGroup())

		// Each run of kcat began later than the one before it ended.
		at := strconv.FormatInt(stored[6].Timestamp.UnixMilli(), 10)
		assert.Equal(t, topic+" [0] offset 6\n", kcat("", "-Q", "-t", topic+":0:"+at))
		requireSameLines(t, want[6:9], lines(kcat("", "-C", "-t", topic, "-o", "s@"+at, "-c", "3", "-f", format)))
	})
}

func TestGoSourceComesBackByteForByteAcrossKill(t *testing.T) {
	t.Parallel()
	binary, input := tarnBinary(t), numberedGoSource(t)
	for store, settings := range map[string]func(*testing.T) []tarntest.Option{
		"directory": func(*testing.T) []tarntest.Option { return nil },
		"MinIO":     onMinIO,
	} {
		t.Run(store, func(t *testing.T) {
			c := startTarn(t, append(settings(t), tarntest.Binary(binary))...)
			for _, m := range modes {
				createTopic(t, c.Addr(), m.name, 1, m.configs())
				run(t, peers.Kcat(patient(t), "-b", c.Addr(), "-P", "-t", m.name, "-l", input), "")
			}
			assert.DirExists(t, filepath.Join(c.DataDir(1), "classic-0"))
			assert.NoDirExists(t, filepath.Join(c.DataDir(1), "diskless-0"))
			objects, _ := os.ReadDir(c.StoreDir())
			assert.Equal(t, store == "directory", len(objects) > 0, "whether the directory store is in use")

			want := digestOfFile(t, input)
			readBack := func(when string) {
				for _, m := range modes {
					assert.Equal(t, want, digestOfTopic(t, c.Addr(), m.name, when), "%s, %s the kill", m.name, when)
				}
			}
			readBack("before")
			c.Kill(1)
			c.Restart(1)
			readBack("after")
		})
	}
}

func onMinIO(t *testing.T) []tarntest.Option {
	bucket := miniotest.Start(t)
	return []tarntest.Option{
		tarntest.Set("ursa.storage.backend.type", "S3"),
		tarntest.Set("ursa.storage.path", "wal"),
		tarntest.Set("ursa.storage.s3.endpoint", bucket.Endpoint),
		tarntest.Set("ursa.storage.s3.bucket", bucket.Bucket),
		tarntest.Set("ursa.storage.s3.access.key", bucket.AccessKey),
		tarntest.Set("ursa.storage.s3.secret.key", bucket.SecretKey),
		tarntest.Set("ursa.storage.s3.path.style.access", "true"),
	}
}

// numberedGoSource returns a file of every line in Go's source tree, binary files included. The
// numbers keep empty lines from being dropped by kcat, and the cut keeps lines within a batch.
func numberedGoSource(t *testing.T) string {
	const script = `set -o pipefail; export LC_ALL=C
		find "$(go env GOROOT)/src/" -type f -print0 | sort -z | xargs -0 cat | grep -an '' | cut -b1-100000 >"$0"`
	path := filepath.Join(t.TempDir(), "source")
	run(t, peers.Command(patient(t), "bash", "-c", script, path), "")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Greater(t, info.Size(), int64(100e6))
	t.Logf("the input has %d bytes", info.Size())
	return path
}

func digestOfFile(t *testing.T, path string) string {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	return digest(t, file)
}

func digestOfTopic(t *testing.T, addr, topic, group string) string {
	// When its queue is full, librdkafka by default rests for a second.
	cmd := peers.Kcat(patient(t), "-b", addr, "-G", topic+"-"+group, "-e", "-q",
		"-X", "auto.offset.reset=earliest", "-X", "check.crcs=true", "-X", "queued.min.messages=10000000", topic)
	cmd.Stderr = t.Output()
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	sum := digest(t, output)
	require.NoError(t, cmd.Wait())
	return sum
}

func digest(t *testing.T, r io.Reader) string {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	require.NoError(t, err)
	return fmt.Sprintf("%d bytes with SHA-256 %x", size, hash.Sum(nil))
}
