// Package groups tests consumer groups, transactions and lag, on whole nodes.
package groups

import (
	"testing"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
