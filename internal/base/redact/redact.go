// Package redact keeps credentials out of what people and agents get to read. [Hide] masks whatever
// looks like a credential, and [Scrubber] masks values that are known to be credentials.
package redact

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Mask stands for a value that is not shown.
const Mask = "***"

// minLength keeps a value such as "1" from blanking out half a log.
const minLength = 6

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|pass|pwd|auth|credential|cookie|bearer|signature|(^|[_-])(pat|dsn)$`)
	// Each of these has the secret as its first group.
	shapes = []*regexp.Regexp{
		regexp.MustCompile(`://([^/\s]+)@`),
		regexp.MustCompile(`[?&][^=&\s]+=([^&\s]+)`),
		regexp.MustCompile(`://[^?\s]+\?([^=\s]+)$`),
		regexp.MustCompile(`(?i)\b(?:bearer|basic) +([^\s"']+)`),
		regexp.MustCompile(`(?i)(?:key|token|secret|password|passwd|pwd|cookie|authorization)[\w-]*["']?\s*[=:]\s*["']?([^\s"'&;]+)`),
		regexp.MustCompile(`(?i)(?:^|\s)--?[\w-]*(?:key|token|secret|password) +["']?([^\s"']+)`),
	}
	// A long word is taken for a credential if it also looks random.
	longWord    = regexp.MustCompile(`[A-Za-z0-9_+=-]{20,}`)
	looksRandom = regexp.MustCompile(`[0-9].*[A-Za-z].*[0-9]|[a-z][A-Z]+[0-9]|[0-9]{8}`)
)

// Named reports whether a variable or flag of this name is likely to hold a credential.
func Named(name string) bool { return secretName.MatchString(name) }

// find returns where text has what looks like a credential: in a URL, after a telling name, or as a
// long run of letters and digits.
func find(text string) (spans [][]int) {
	for _, shape := range shapes {
		for _, at := range shape.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, at[2:4])
		}
	}
	for _, at := range longWord.FindAllStringIndex(text, -1) {
		if looksRandom.MatchString(text[at[0]:at[1]]) {
			spans = append(spans, at)
		}
	}
	return spans
}

// Hide masks what looks like a credential in a URL or an argument.
func Hide(text string) string {
	spans := find(text)
	slices.SortFunc(spans, func(a, b []int) int { return a[0] - b[0] })
	var out strings.Builder
	done := 0
	for _, at := range spans {
		if at[0] >= done {
			out.WriteString(text[done:at[0]] + Mask)
		}
		done = max(done, at[1])
	}
	return out.String() + text[done:]
}

// HideCommand is [Hide] for each argument, and masks the values of flags such as --api-key.
func HideCommand(command []string) []string {
	shown := slices.Clone(command)
	for i, arg := range command {
		if isSecretValue(command, i) {
			shown[i] = Mask
		} else {
			shown[i] = Hide(arg)
		}
	}
	return shown
}

// isSecretValue reports whether argument i is the value of a flag such as --api-key or --header.
func isSecretValue(command []string, i int) bool {
	if i == 0 || strings.HasPrefix(command[i], "--") {
		return false
	}
	flag := command[i-1]
	takesValue := strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=")
	return takesValue && (Named(flag) || flag == "-H" || strings.HasPrefix(flag, "--header"))
}

// In returns the values that [HideCommand] would mask.
func In(command ...string) (values []string) {
	for i, arg := range command {
		if isSecretValue(command, i) {
			values = append(values, arg)
		}
		for _, at := range find(arg) {
			values = append(values, arg[at[0]:at[1]])
		}
	}
	return values
}

// Scrubber returns a function that masks these values, which a server may well repeat in its errors.
func Scrubber(values []string) func(string) string {
	var forms []string
	for _, value := range values {
		plain, _ := url.QueryUnescape(value)
		_, password, _ := strings.Cut(value, ":")
		forms = append(forms, value, plain, password, url.QueryEscape(value))
		for line := range strings.Lines(value) { // a log has one line at a time
			forms = append(forms, strings.TrimSpace(line))
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		if len(form) >= minLength {
			pairs = append(pairs, form, Mask)
		}
	}
	return strings.NewReplacer(pairs...).Replace
}
