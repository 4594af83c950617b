package history

// The kinds of operation that concern changes of mode. Value is the mode: see ModeName.
const (
	// Change asks that a Topic take a mode.
	Change Kind = "change"
	// Changed Starts when a Change to the other mode than a Topic had was asked for. It Ends when the broker
	// that acknowledged it has shown every partition in the new mode.
	Changed Kind = "changed"
)

// ModeName returns "diskless" or "classic".
func ModeName(diskless bool) string {
	if diskless {
		return "diskless"
	}
	return "classic"
}
