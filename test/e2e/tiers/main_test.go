// Package records tests producing, fetching, retention and compaction, on whole nodes.
package tiers

import (
	"testing"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
