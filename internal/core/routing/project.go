package routing

import (
	"net/url"
	"path"
	"strings"
)

// These marks divide a stored place. No location or instance has a control character.
const (
	projectMark  = "\t" // comes before each path of a project
	instanceMark = "\n" // comes before the instance, which is last
)

// Place returns the query's location or project, and its instance, as one string.
// Patterns, webhooks and event sources store it.
func (q Query) Place() string {
	place := q.Location
	if len(q.Project) > 0 {
		place = projectMark + strings.Join(q.Project, projectMark)
	}
	if q.Instance != "" {
		place += instanceMark + q.Instance
	}
	return place
}

// At returns the query with the location or project, and the instance, that [Query.Place] gave.
func (q Query) At(place string) Query {
	place, q.Instance, _ = strings.Cut(place, instanceMark)
	if project, ok := strings.CutPrefix(place, projectMark); ok {
		q.Project = strings.Split(project, projectMark)
	} else {
		q.Location = place
	}
	return q
}

// Workspace returns the agent's location, or else its project's directory, for a host or a person to read.
func (q Query) Workspace() string {
	if q.Location == "" && len(q.Project) > 0 {
		return q.Project[0]
	}
	return q.Location
}

// SeesLocation reports whether hosts at a location are in the agent's view. A project hides only the
// locations that are directories, and that it does not lie in.
func (q Query) SeesLocation(location string) bool {
	switch {
	case location == "":
		return true
	case q.Location != "":
		return location == q.Location
	case len(q.Project) > 0:
		return !IsDirectory(location) || q.closeness(location) > 0
	}
	return true
}

// closeness is above zero if the agent's project is in the directory location, and the higher the deeper that directory is.
func (q Query) closeness(location string) int {
	outer := canonicalDirectory(location)
	for _, project := range q.Project {
		if outer != "" && strings.HasPrefix(canonicalDirectory(project), outer) {
			return len(outer)
		}
	}
	return 0
}

// nearest returns the first of the hosts whose directory is closest around the agent's project, or nil if none is around it.
func (q Query) nearest(hosts []*entry) *entry {
	if len(q.Project) == 0 {
		return nil
	}
	var best *entry
	var bestCloseness int
	for _, e := range hosts {
		if closeness := q.closeness(e.host.Location); closeness > bestCloseness {
			best, bestCloseness = e, closeness
		}
	}
	return best
}

// IsDirectory reports whether a location is an absolute path, of any system, or a file URL.
func IsDirectory(location string) bool { return canonicalDirectory(location) != "" }

// canonicalDirectory returns one spelling for a directory, which ends in a slash, or the empty string for a location
// that is no directory. The path is on another machine, perhaps of another system, so path/filepath cannot do this.
func canonicalDirectory(location string) string {
	if strings.HasPrefix(location, "file://") {
		u, err := url.Parse(location)
		if err != nil {
			return ""
		}
		location = u.Path
		if u.Host != "" && u.Host != "localhost" {
			location = `\\` + u.Host + u.Path
		} else if hasDrive(strings.TrimPrefix(location, "/")) {
			location = location[1:]
		}
	}
	switch {
	case hasDrive(location), strings.HasPrefix(location, `\\`): // Windows ignores case, and takes either slash
		location = strings.ToLower(strings.ReplaceAll(location, `\`, "/"))
	case !strings.HasPrefix(location, "/"):
		return ""
	}
	return strings.TrimSuffix(path.Clean(location), "/") + "/"
}

func hasDrive(location string) bool {
	return len(location) >= 3 && location[1] == ':' && (location[2] == '\\' || location[2] == '/')
}
