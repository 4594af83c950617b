package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// kept is the rows of earlier runs, so that a few can be measured again without the others.
type kept struct {
	Setting string
	Rows    map[string]samples
}

// samples stay together, so a ratio is always of one run.
type samples struct{ Ours, Theirs []float64 }

func (r row) key() string { return fmt.Sprint(r.subject, ": ", r.metric) }

func (b *bench) loadKept() error {
	text, err := os.ReadFile(b.keep)
	if b.keep == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = json.Unmarshal(text, &b.kept)
	}
	if err == nil && b.kept.Setting != b.setting() {
		err = fmt.Errorf("its rows are from %s, and this is %s", b.kept.Setting, b.setting())
	}
	if err != nil {
		return fmt.Errorf("-keep %s: %w", b.keep, err)
	}
	return nil
}

func (b *bench) saveKept() error {
	if b.keep == "" {
		return nil
	}
	all := kept{Setting: b.setting(), Rows: map[string]samples{}}
	for _, r := range b.results() {
		all.Rows[r.key()] = samples{r.ours, r.theirs}
	}
	text, err := json.Marshal(all)
	if err != nil {
		return err
	}
	return os.WriteFile(b.keep, text, 0o644)
}
