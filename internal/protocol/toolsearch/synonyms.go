package toolsearch

import (
	"strings"
	"sync"

	"github.com/kljensen/snowball/english"
)

// synonymGroups are words that users and the authors of tools use for the same thing, whatever the server.
var synonymGroups = []string{
	"create add new make",
	"delete remove erase",
	"update edit change modify set",
	"get show read fetch retrieve view",
	"list show",
	"search find look lookup",
	"run execute start",
	"stop cancel terminate quit",
	"send post",
	"press hit tap click",
	"monitor watch whenever",
	"directory folder",
	"issue ticket bug",
	"comment note say said",
	"user member people person",
	"organization organisation org company",
	"repository repo",
	"pull pr",
	"database db",
	"configuration config settings",
	"image picture photo",
	"distance far",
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
