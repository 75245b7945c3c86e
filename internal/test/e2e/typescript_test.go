package e2e

import "path/filepath"

// nodeTypeScript returns the arguments with which Node runs a TypeScript file of the folder peers.
func nodeTypeScript(name string) []string {
	return []string{"--experimental-strip-types", "--no-warnings", filepath.Join("peers", name)}
}
