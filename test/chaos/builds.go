package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/tarnlog/tarn"

// clockSource joins cmd/tarn in a build whose wall clock the harness can shift.
const clockSource = `package main

import "` + module + `/test/chaos/skew"

func init() {
	if err := skew.Follow(); err != nil {
		panic(err)
	}
}
`

// output runs a program that builds something, and returns what it has printed.
func output(ctx context.Context, program string, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil { // Not wrapped, or it would be taken for the exit of a child harness.
		return "", fmt.Errorf("%s: %s\n%s", cmd, err.Error(), &complaints)
	}
	return strings.TrimSpace(string(printed)), nil
}

func moduleDir(ctx context.Context) (string, error) {
	return output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
}

// build makes a tarn. One with a clock differs by a file that only this build sees, through an overlay.
func build(ctx context.Context, binary string, withClock bool) error {
	fmt.Println("building tarn")
	args := []string{"build", "-o", binary}
	if withClock {
		overlay, err := writeClockOverlay(ctx, filepath.Dir(binary))
		if err != nil {
			return err
		}
		args = append(args, "-overlay", overlay)
	}
	_, err := output(ctx, "go", append(args, module+"/cmd/tarn")...)
	return err
}

func writeClockOverlay(ctx context.Context, dir string) (path string, err error) {
	root, err := moduleDir(ctx)
	if err != nil {
		return "", err
	}
	source, path := filepath.Join(dir, "clock.go.txt"), filepath.Join(dir, "overlay.json")
	added := map[string]string{filepath.Join(root, "cmd", "tarn", "chaos_clock.go"): source}
	overlay, err := json.Marshal(map[string]any{"Replace": added})
	return path, errors.Join(err, os.WriteFile(source, []byte(clockSource), 0o644), os.WriteFile(path, overlay, 0o644))
}

// buildRelease returns the binary of the latest release, which it builds from git's history if it must.
func buildRelease(ctx context.Context) (string, error) {
	root, err := moduleDir(ctx)
	if err != nil {
		return "", err
	}
	if _, err := output(ctx, filepath.Join(root, "test", "upgrade", "build.sh")); err != nil {
		return "", err
	}
	releases, err := os.ReadFile(filepath.Join(root, "test", "upgrade", "releases.txt"))
	if err != nil {
		return "", err
	}
	lines := strings.Split(strings.TrimSpace(string(releases)), "\n")
	commit, _, _ := strings.Cut(lines[len(lines)-1], " ")
	return filepath.Join(root, ".tools", "releases", commit, "tarn"), nil
}
