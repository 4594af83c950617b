package rig

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/tarntest"
)

func FirstSegment(c *tarntest.Cluster, id int, topic string) string {
	return filepath.Join(c.DataDir(id), topic+"-0", "00000000000000000000.log")
}

func FilesUnder(t require.TestingT, dir, suffix string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
	return paths
}

func ReadFile(t require.TestingT, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}
