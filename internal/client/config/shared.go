package config

import "os"

// Shared returns the source for the file of servers that the background bridge publishes. The file need not exist.
//
// Whichever agent comes first starts that bridge, so its working directory means nothing. It is also the data directory, which
// holds the token. The home directory takes its place.
func Shared(path string) Source {
	home, _ := os.UserHomeDir() // Without one, the working directory stays.
	return Source{Files: []string{path}, Optional: path, Project: home, Dir: home}
}
