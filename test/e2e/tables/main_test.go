// Package tables tests Iceberg tables, on whole nodes.
package tables

import (
	"testing"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
