package toolsearch

import (
	"slices"
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"
)

// maxWordSize is longer than any word. Longer runs of letters are data, such as base64.
const maxWordSize = 40

// words returns the words of a text in lower case, without those such as "the" that say nothing.
// A name in camelCase gives its parts and also the whole, since "GitHub" is searched for as "github".
func words(text string) []string {
	var all []string
	add := func(word string) {
		word = strings.ToLower(word)
		if len(word) <= maxWordSize && !english.IsStopWord(word) {
			all = append(all, word)
		}
	}
	for run := range strings.FieldsFuncSeq(text[:min(len(text), maxFieldSize)], separatesWords) {
		start, previous := 0, rune(0)
		for i, r := range run {
			if i > 0 && (unicode.IsUpper(r) && unicode.IsLower(previous) || standsAlone(r) || standsAlone(previous)) {
				add(run[start:i])
				start = i
			}
			previous = r
		}
		add(run[start:])
		if start > 0 {
			add(run)
		}
	}
	return all
}

func separatesWords(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
}

// standsAlone reports whether r is of a script that has no spaces, in which each character is taken for a word.
func standsAlone(r rune) bool {
	return r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
}

// stemCache remembers stems, since the tools of one host use the same words again and again.
type stemCache map[string]string

func (c stemCache) stem(word string) string {
	stem, ok := c[word]
	if !ok {
		stem = strings.Clone(english.Stem(word, true)) // The index must not keep the whole text.
		c[word] = stem
	}
	return stem
}

// exactName returns the term for a tool's whole name, which no word can equal.
func exactName(name string) string { return "=" + strings.ToLower(name) }

// term is one thing that a query looks for.
type term struct {
	text   string
	weight float64
}

const (
	synonymWeight   = 0.8
	exactNameWeight = 10
)

// queryTerms returns, for each distinct word of a query, the terms that can stand for it.
func queryTerms(query string, isIndexed func(term string) bool) [][]term {
	var stems []string
	for run := range strings.FieldsFuncSeq(query, separatesWords) {
		parts := words(run)
		// "GitHub" must not count three times, so its parts count only if no tool has the whole.
		if len(parts) > 1 && isIndexed(english.Stem(run, true)) && !strings.ContainsFunc(run, standsAlone) {
			parts = []string{run}
		}
		for _, word := range parts {
			stems = append(stems, english.Stem(word, true))
		}
	}
	slices.Sort(stems)
	var all [][]term
	for _, stem := range slices.Compact(stems) {
		alternatives := []term{{stem, 1}}
		for _, other := range synonyms()[stem] {
			alternatives = append(alternatives, term{other, synonymWeight})
		}
		all = append(all, alternatives)
	}
	// A plain word among others is not meant as a name, even if some tool is called "search".
	tokens := strings.Fields(query)
	for _, token := range tokens {
		if len(tokens) == 1 || strings.Contains(token, "_") {
			all = append(all, []term{{exactName(strings.Trim(token, "\"'`,.?")), exactNameWeight}})
		}
	}
	return all
}
