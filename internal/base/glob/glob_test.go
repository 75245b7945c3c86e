package glob

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzGlobAgreesWithARegularExpression(f *testing.F) {
	for _, seed := range [][2]string{{"a*", "ab/c"}, {"*a*a", "a"}, {"a*a", "a"}, {"", "a"}, {"**", ""}, {"a?[", "a?["}, {"*b*b", "abab"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, glob, name string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + `$`)
		if err == nil && utf8.ValidString(name) && re.MatchString(name) != matches(glob, name) {
			t.Fatalf("%q on %q gives %v", glob, name, matches(glob, name))
		}
	})
}
