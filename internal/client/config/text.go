package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

// read returns a file as UTF-8 with LF line endings, and has it watched.
func (c *Config) read(path string) (string, error) {
	c.stamps[path] = stampOf(path)
	f, err := os.Open(path) //nolint:gosec // the user's own file
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	content, err := io.ReadAll(io.LimitReader(f, MaxFile+1))
	if err != nil {
		return "", err
	} else if len(content) > MaxFile {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxFile>>20)
	}
	text, guessed, err := decode(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	} else if guessed {
		c.Warnings = append(c.Warnings, path+" is not UTF-8, and was read as Windows-1252; if a letter is wrong, save it as UTF-8")
	}
	return text, nil
}

// decode takes what is no Unicode for Windows-1252, unless it has the NULs of UTF-16.
func decode(content []byte) (text string, guessed bool, err error) {
	plain, err := textfile.Decode(content)
	if guessed = err != nil && !bytes.Contains(bytes.TrimRight(content, "\x00"), []byte{0}); guessed {
		plain, err = charmap.Windows1252.NewDecoder().Bytes(bytes.TrimPrefix(content, []byte("\ufeff")))
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimRight(string(plain), "\x00\x1a")), guessed, err
}

var (
	looksJSON = regexp.MustCompile(`^\s*(\{|/[/*]|"[^"]*"\s*:)`)
	looksTOML = regexp.MustCompile(`(?m)^\s*\[[\w."' -]+\]\s*(#.*)?$`)
)

// pasted finds the spaces that come with text from a web page, and the strings in which they stay.
var pasted = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\x{a0}\x{200b}\x{feff}]`)

// parse reads a file. Odd spaces are made plain only if it cannot be read as it is.
func parse(path, text string) (*node, error) {
	text = textfile.Unfence(text)
	root, err := parseFormat(path, text)
	if err == nil || !strings.ContainsAny(text, "\u00a0\u200b\ufeff") {
		return root, err
	}
	return parseFormat(path, pasted.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] < utf8.RuneSelf {
			return found
		}
		return " "
	}))
}

// parseFormat goes by the file's extension, or else by its looks.
func parseFormat(path, text string) (*node, error) {
	if strings.Count(text, "{")+strings.Count(text, "[") > MaxValues { // the parsers recurse
		return nil, tooComplex(1)
	}
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case strings.TrimSpace(text) == "":
		return nil, &syntaxError{1, 0, `the file is empty; list servers under "mcpServers"`}
	case ext == ".yaml", ext == ".yml":
		return parseYAML(text)
	case ext == ".toml":
		return parseTOML(text)
	case strings.HasPrefix(ext, ".json"), looksJSON.MatchString(text):
		return parseJSON(text)
	case looksTOML.MatchString(text):
		return parseTOML(text)
	}
	return parseYAML(text)
}

var assignment = regexp.MustCompile(`(?s)^(?:export\s+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\n]*?))[ \t]*(?:[ \t]#[^\n]*)?(?:\n|$)`)

// parseEnv reads a file of NAME=value lines.
func parseEnv(text string) (map[string]string, error) {
	env := map[string]string{}
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		m := assignment.FindStringSubmatch(rest)
		if m == nil {
			return nil, &syntaxError{1 + strings.Count(text[:strings.LastIndex(text, rest)], "\n"), 0, "write each line as NAME=value"}
		}
		env[m[1]] = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`).Replace(m[2]) + m[3] + m[4]
		rest = rest[len(m[0]):]
	}
	return env, nil
}
