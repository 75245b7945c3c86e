package config

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/mcpbridge/mcpbridge/internal/base/document"
	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

// ReadText returns any text file as a config file is read: as UTF-8 with LF line endings, however it
// was saved. The warnings say what had to be guessed.
func ReadText(path string) (text string, warnings []string, err error) {
	c := newConfig()
	text, err = c.readText(path)
	return text, c.Warnings, err
}

// readText returns a file's text, and has the file watched even if it cannot be read.
func (c *Config) readText(path string) (string, error) {
	c.watch(path)
	content, err := textfile.ReadFile(path, MaxFile)
	if err != nil {
		return "", err
	}
	text, guessed, err := decode(content)
	if err != nil {
		return "", document.InFile(path, err)
	}
	if guessed {
		c.addWarning(path + " is not UTF-8, and was read as Windows-1252; if a letter is wrong, save it as UTF-8")
	}
	return text, nil
}

func (c *Config) addWarning(warning string) {
	if !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
}

// decode takes what is not Unicode for Windows-1252, unless it has the NULs of UTF-16.
func decode(content []byte) (text string, guessed bool, err error) {
	text, err = textfile.Text(content)
	if err == nil || bytes.Contains(bytes.TrimRight(content, "\x00"), []byte{0}) {
		return text, false, err
	}
	content, err = charmap.Windows1252.NewDecoder().Bytes(bytes.TrimPrefix(content, []byte("\ufeff")))
	if err != nil {
		return "", false, err
	}
	text, err = textfile.Text(content)
	return text, true, err
}

// parse returns a file's tree, or nil if the file is empty. Several YAML documents are read as one.
func parse(path, text string) (*node, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	limits := document.Limits{Values: MaxValues, Depth: MaxDepth, Brackets: MaxValues}
	documents, err := document.Parse(text, formatOf(path), limits)
	if err != nil {
		return nil, document.InFile(path, err)
	}
	if len(documents) == 1 {
		return newNode(path, documents[0]), nil
	}
	root := &node{kind: object, path: path, line: 1}
	for _, each := range documents {
		root.children = append(root.children, newNode(path, each).members()...)
	}
	return root, nil
}

var (
	looksJSON = regexp.MustCompile(`^\s*(\{|/[/*]|"[^"]*"\s*:)`)
	looksTOML = regexp.MustCompile(`(?m)^\s*\[[\w."' -]+\]\s*(#.*)?$`)
)

// formatOf goes by a file's extension, or else by how its text looks.
func formatOf(path string) document.Format {
	extension := strings.ToLower(filepath.Ext(path))
	return func(text string, budget *document.Budget) ([]*document.Node, error) {
		switch {
		case extension == ".yaml", extension == ".yml":
			return document.YAML(text, budget)
		case extension == ".toml":
			return parseTOML(text, budget)
		case strings.HasPrefix(extension, ".json"), looksJSON.MatchString(text):
			return document.JSON(text, budget)
		case looksTOML.MatchString(text):
			return parseTOML(text, budget)
		}
		return document.YAML(text, budget)
	}
}

// assignment matches NAME=value. Its groups are the name, and the value in double, single or no quotes.
var assignment = regexp.MustCompile(`(?s)^(?:export\s+)?([\w.-]+)[ \t]*=[ \t]*` +
	`(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\n]*?))` +
	`[ \t]*(?:[ \t]#[^\n]*)?(?:\n|$)`)

var unescape = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`)

// parseEnv reads a file of NAME=value lines.
func parseEnv(text string) (map[string]string, error) {
	env := map[string]string{}
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		match := assignment.FindStringSubmatch(rest)
		if match == nil {
			line := 1 + strings.Count(text[:strings.LastIndex(text, rest)], "\n")
			return nil, &document.Error{Line: line, Message: "write each line as NAME=value"}
		}
		env[match[1]] = unescape.Replace(match[2]) + match[3] + match[4]
		rest = rest[len(match[0]):]
	}
	return env, nil
}

// readEnvFile returns the variables in a file of NAME=value lines.
func (c *Config) readEnvFile(path string) (map[string]string, error) {
	text, err := c.readText(path)
	if err != nil {
		return nil, err
	}
	env, err := parseEnv(text)
	if err != nil {
		return nil, document.InFile(path, err)
	}
	return env, nil
}
