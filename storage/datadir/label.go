package datadir

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
)

// A label is in Kafka's oldest format and names no node or cluster: enough for Kafka's tools to
// read a directory id from, and too little for Kafka to start on.
const (
	labelFile   = "meta.properties"
	labelHeader = "# Written by Tarn for kafka-metadata-quorum. This is not a Kafka directory.\nversion=0\n"
)

// Label writes the directory's id where `kafka-metadata-quorum add-controller` looks for it.
func (d *Dir) Label() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.labelled = true
	return d.mendLabel(func(string, error) {})
}

func (d *Dir) mendLabel(rewritten func(path string, cause error)) error {
	label := []byte(labelHeader + "directory.id=" + base64.RawURLEncoding.EncodeToString(d.ID[:]) + "\n")
	if !d.labelled || bytes.Equal(label, d.readLabel()) {
		return nil
	}
	path := filepath.Join(d.Path, labelFile)
	if err := ReplaceFile(path, label); err != nil {
		return err
	}
	rewritten(path, fmt.Errorf("%s is %w: it does not hold the directory's id", path, errDamaged))
	return nil
}

// hasOurLabel tells a label from the file of the same name that Kafka writes. Half of the header is enough
// for that, so a label with a damaged byte does not keep the node from starting.
func (d *Dir) hasOurLabel() bool {
	label, half := d.readLabel(), len(labelHeader)/2
	return bytes.HasPrefix(label, []byte(labelHeader[:half])) || bytes.Contains(label, []byte(labelHeader[half:]))
}

func (d *Dir) readLabel() []byte {
	label, _ := os.ReadFile(filepath.Join(d.Path, labelFile)) // One that cannot be read is not ours.
	return label
}
