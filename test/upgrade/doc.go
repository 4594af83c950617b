// Package upgrade rolls a cluster under load from each release to this build, and back. `make upgrade-test` runs it.
package upgrade
