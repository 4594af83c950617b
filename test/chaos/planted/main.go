// Planted shows that the simulated cluster finds bugs. For each of a few, it builds the chaos harness
// with that bug in the product, through an overlay that leaves the source as it is, and runs seeds until
// one reports the anomaly. Run it from the repository's root.
//
//	go run ./test/chaos/planted [bug...]
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func main() {
	seeds := flag.Int("seeds", 10, "how many seeds a bug may escape")
	keep := flag.String("keep", "", "a `folder` in which to leave the harness of each bug, under the bug's name")
	flag.Parse()
	if err := catchAll(flag.Args(), *seeds, *keep); err != nil {
		fmt.Fprintln(os.Stderr, "planted:", err)
		os.Exit(1)
	}
}

func catchAll(names []string, seeds int, keep string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(bugs, func(b bug) bool { return b.name == name }) {
			return fmt.Errorf("there is no bug %q; test/chaos/planted/bugs.go has them all", name)
		}
	}
	for _, b := range bugs {
		if len(names) == 0 || slices.Contains(names, b.name) {
			err = errors.Join(err, b.catch(seeds, keep))
		}
	}
	return err
}

func (b bug) catch(seeds int, keep string) error {
	fmt.Printf("%s: %s\n", b.name, b.summary)
	dir, err := os.MkdirTemp("", "tarn-planted-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	harness := filepath.Join(dir, b.name)
	if keep != "" {
		harness = filepath.Join(keep, b.name)
	}
	if err := b.build(dir, harness); err != nil {
		return fmt.Errorf("%s: %w", b.name, err)
	}
	for seed := 1; seed <= seeds; seed++ {
		output, _ := exec.Command(harness, "--simulate", "--shrink", "0", "--seed", fmt.Sprint(seed)).CombinedOutput()
		found := summary.FindSubmatch(output)
		if found == nil {
			return fmt.Errorf("%s: the harness gave no verdict:\n%s", b.name, output)
		}
		files, verdict := string(found[1]), string(found[2])
		fmt.Printf("  seed %d: %s\n", seed, verdict)
		if strings.HasPrefix(verdict, "chaos:") {
			return fmt.Errorf("%s: the harness failed; its files are in %s", b.name, files)
		}
		if err := os.RemoveAll(files); err != nil {
			return err
		}
		if regexp.MustCompile(`[\[ ]` + b.anomaly + ` ×`).MatchString(verdict) {
			return nil
		}
	}
	return fmt.Errorf("%s: none of %d seeds reported %q", b.name, seeds, b.anomaly)
}

// summary matches the harness's first two lines, for its folder and its verdict.
var summary = regexp.MustCompile(`files in (.*tarn-chaos-\d+)\n.* CPU-s  (.*)`)

// planted returns the bug's file, with the bug.
func (b bug) planted(root string) ([]byte, error) {
	source, err := os.ReadFile(filepath.Join(root, b.file))
	if err != nil {
		return nil, err
	}
	if count := strings.Count(string(source), b.sound); count != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once: bring bugs.go up to date", b.file, b.sound, count)
	}
	return []byte(strings.Replace(string(source), b.sound, b.wrong, 1)), nil
}

func (b bug) build(dir, harness string) error {
	source, err := b.planted(".")
	if err != nil {
		return err
	}
	sourcePath, overlayPath := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{b.file: sourcePath}})
	err = errors.Join(err, os.WriteFile(sourcePath, source, 0o644), os.WriteFile(overlayPath, overlay, 0o644))
	if err != nil {
		return err
	}
	build := exec.Command("go", "build", "-tags", "synctests", "-ldflags=-w",
		"-overlay", overlayPath, "-o", harness, "./test/chaos")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the harness: %w\n%s", err, output)
	}
	return nil
}
