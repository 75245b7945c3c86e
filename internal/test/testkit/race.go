package testkit

import (
	"runtime/debug"
	"slices"
)

// Race reports whether this binary has the race detector. Commands that a test builds should follow it,
// which also spares compiling all of them again.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
