// Package security tests logins, TLS, ACLs and the console, on whole nodes.
package security

import (
	"testing"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
