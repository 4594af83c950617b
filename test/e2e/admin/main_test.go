// Package admin tests configs, quotas, limits and the life of a node, on whole nodes.
package admin

import (
	"testing"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
