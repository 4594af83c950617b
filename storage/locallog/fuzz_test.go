package locallog

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// One file of a log that crashed is replaced: a segment, an index, the checkpoint or any other.
func FuzzALogWithAnyFileReplacedOpensOrIsRefused(f *testing.F) {
	l := fill(f, openLog(f, f.TempDir(), fiveBatches), 7)
	syncLog(f, l)
	fill(f, l, 6).abandon()
	entries, err := os.ReadDir(string(l.disk.folder))
	require.NoError(f, err)
	var names []string
	var files [][]byte
	for i, entry := range entries {
		data, err := os.ReadFile(l.disk.folder.file(entry.Name()))
		require.NoError(f, err)
		names, files = append(names, entry.Name()), append(files, data)
		f.Add(uint8(i), data)
	}
	swapped, err := frame(swapMagic, l.Producers(), swap{})
	require.NoError(f, err)
	f.Add(uint8(len(names)), swapped)
	names = append(names, filepath.Base(l.disk.folder.fileAt(0, swapSuffix)))

	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		data = bytes.Clone(data)
		if end := len(data) - crc32.Size; bytes.HasPrefix(data, []byte("TARN")) && end > 4 { // Gets past a frame's checksum.
			binary.BigEndian.PutUint32(data[end:], crc32.Checksum(data[:end], castagnoli))
		}
		dir := t.TempDir()
		copied := folder(filepath.Join(dir, filepath.Base(string(l.disk.folder))))
		require.NoError(t, os.Mkdir(string(copied), 0o700))
		for i, file := range files {
			require.NoError(t, os.WriteFile(copied.file(names[i]), file, 0o600))
		}
		require.NoError(t, os.WriteFile(copied.file(names[int(which)%len(names)]), data, 0o600))

		opened, err := Open(dir, orders, fiveBatches, zerolog.Nop())
		if err != nil {
			return
		}
		defer opened.abandon()
		require.LessOrEqual(t, opened.Start(), opened.End())
		for from := range batch.Offset(14) {
			if section, err := opened.Read(from, opened.End(), 250, true); err == nil && section != nil {
				_ = section.ReadInto(make([]byte, section.Size())) // Damage is an error, and never a panic.
				section.Release()
			}
			_, _, _ = opened.From(0).FindTime(int64(from), opened.End())
		}
	})
}
