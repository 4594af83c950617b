// Package failures tests clusters through crashes, damage, outages and recovery, on whole nodes.
package failures

import (
	"testing"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
