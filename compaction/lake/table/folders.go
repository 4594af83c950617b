package table

import (
	"regexp"
	"strings"

	iceio "github.com/apache/iceberg-go/io"
)

// plainFolder matches the folders of partitions that every store and engine takes as they are.
var plainFolder = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_=.-]{0,59}$`)

// plainLocation returns where a data file is stored that iceberg-go has named. It names a folder for each of the
// partition's values, which are users' text of any length. Nobody reads those names, so the awkward ones become digests.
func plainLocation(table, location string) string {
	within, inTable := strings.CutPrefix(location, table)
	folders := strings.Split(within, "/")
	for i, folder := range folders[:len(folders)-1] {
		if strings.Contains(folder, "=") && !plainFolder.MatchString(folder) {
			folders[i] = digest([]byte(folder))
		}
	}
	if inTable {
		return table + strings.Join(folders, "/")
	}
	return strings.Join(folders, "/")
}

// plainFiles stores new data files at their plain locations.
type plainFiles struct {
	iceio.WriteFileIO
	table string
}

func (f plainFiles) Create(location string) (iceio.FileWriter, error) {
	return f.WriteFileIO.Create(plainLocation(f.table, location))
}
