package toolsearch

import (
	"strings"
	"sync"

	"github.com/kljensen/snowball/english"
)

// synonymGroups are words that users and the authors of tools use for the same thing, whatever the server.
var synonymGroups = []string{
	"create add new make",
	"delete remove",
	"update edit change modify",
	"get show read fetch retrieve view",
	"list show",
	"search find",
}

// synonyms maps the stem of a word to the stems of the others in its groups.
var synonyms = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for _, group := range synonymGroups {
		for word := range strings.FieldsSeq(group) {
			stem := english.Stem(word, true)
			for other := range strings.FieldsSeq(group) {
				if other != word {
					all[stem] = append(all[stem], english.Stem(other, true))
				}
			}
		}
	}
	return all
})
