package table

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
)

// DuckDB's manifests give the format of its files as "parquet". Iceberg allows that, but iceberg-go reads
// only what is listed as "PARQUET".

func isParquet(file iceberg.DataFile) bool {
	return strings.EqualFold(string(file.FileFormat()), string(iceberg.ParquetFile))
}

// parquetFile is a file whose format is spelt as iceberg-go needs it.
type parquetFile struct{ iceberg.DataFile }

func (parquetFile) FileFormat() iceberg.FileFormat { return iceberg.ParquetFile }

func respelt(file iceberg.DataFile) iceberg.DataFile {
	if isParquet(file) && file.FileFormat() != iceberg.ParquetFile {
		return parquetFile{file}
	}
	return file
}

// readable returns a task that iceberg-go can read, whichever engine wrote its files.
func readable(task ice.FileScanTask) ice.FileScanTask {
	task.File = respelt(task.File)
	task.DeleteFiles, task.EqualityDeleteFiles = slices.Clone(task.DeleteFiles), slices.Clone(task.EqualityDeleteFiles)
	for _, files := range [][]iceberg.DataFile{task.DeleteFiles, task.EqualityDeleteFiles} {
		for i := range files {
			files[i] = respelt(files[i])
		}
	}
	return task
}
