package toolsearch

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// These bound the work for one tool. What lies past them is not searched.
const (
	maxFieldSize     = 4096 // bytes of a name, a title, a description, or all arguments together
	maxArgumentDepth = 3
)

// field is one part of a definition. A word in it has this weight if the field has its usual number
// of words, and less if the field is longer.
type field struct {
	weight     float64
	usualWords float64
}

// The weights were chosen on the tuning half of the requests in internal/test/search.
var (
	nameField        = field{weight: 4, usualWords: 3}
	titleField       = field{weight: 1, usualWords: 3}
	summaryField     = field{weight: 2, usualWords: 8}
	descriptionField = field{weight: 0.5, usualWords: 40}
	argumentsField   = field{weight: 0.5, usualWords: 40}
)

const (
	hostWeight = 6
	// nameBonus is shared among the words of a tool's name, so that a query which has all of them gets all of it.
	nameBonus = 0.4

	saturation    = 1.2 // BM25's k1
	lengthPenalty = 0.5 // BM25's b
)

// Index holds the terms of one host's tools. It does not change, so it is safe for concurrent use.
type Index struct {
	size     int
	postings map[string][]posting
	topics   []string
}

// posting says how strongly one tool is about a term.
type posting struct {
	tool     int32
	strength float32
}

// Tool is what is indexed of a tool.
type Tool struct {
	Name       string   // its full name, which a query may give exactly
	Definition wire.Raw // with the name that its host gave it
}

// NewIndex indexes the tools of a host.
func NewIndex(host string, tools []Tool) *Index {
	index := &Index{size: len(tools), postings: map[string][]posting{}}
	stems, counts, inNames := stemCache{}, map[string]float64{}, map[string]int{}
	hostWords := words(host)
	count := func(f field, found []string) {
		length := 1 - lengthPenalty + lengthPenalty*float64(len(found))/f.usualWords
		for _, word := range found {
			counts[stems.stem(word)] += f.weight / length
		}
	}
	for i, tool := range tools {
		definition := tool.Definition.Object()
		name := definition.Get("name").Text()
		summary, rest := FirstSentence(definition.Get("description").Text())
		// Many servers repeat their own name in those of their tools.
		nameWords := slices.DeleteFunc(words(name), func(word string) bool { return slices.Contains(hostWords, word) })
		clear(counts)
		count(nameField, nameWords)
		count(titleField, words(cmp.Or(definition.Get("title").Text(), definition.Get("annotations", "title").Text())))
		count(summaryField, words(summary))
		count(descriptionField, words(rest))
		count(argumentsField, words(argumentsText(definition.Get("inputSchema"))))
		for _, word := range hostWords {
			counts[stems.stem(word)] = hostWeight // It counts the same for all of the host's tools.
		}
		counts[exactName(name)], counts[exactName(tool.Name)] = nameField.weight, nameField.weight
		for term, n := range counts {
			counts[term] = n / (n + saturation)
		}
		for _, word := range nameWords {
			counts[stems.stem(word)] += nameBonus / float64(len(nameWords))
			inNames[word]++
		}
		for term, strength := range counts {
			index.postings[term] = append(index.postings[term], posting{int32(i), float32(strength)})
		}
	}
	index.topics = topics(inNames)
	return index
}

// Topics returns the words that are most common in the tools' names, which say what the host is for.
func (index *Index) Topics() []string { return index.topics }

const maxTopics = 8

// generalVerbs are in the names of most hosts' tools, so they tell no host from another.
var generalVerbs = strings.Fields("get list create update delete add set remove")

func topics(counts map[string]int) []string {
	all := slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), func(word string) bool {
		return slices.Contains(generalVerbs, word)
	})
	slices.SortStableFunc(all, func(a, b string) int { return counts[b] - counts[a] })
	return slices.Clone(all[:min(len(all), maxTopics)])
}

// FirstSentence splits a text after its first sentence or paragraph.
func FirstSentence(text string) (first, rest string) {
	text = strings.TrimSpace(text)
	end := len(text)
	for _, mark := range []string{". ", ".\n", "\n\n"} {
		if i := strings.Index(text, mark); i >= 0 {
			end = min(end, i)
		}
	}
	return text[:end], text[end:]
}

// argumentsText returns the names, descriptions and choices of the arguments in a schema.
func argumentsText(schema wire.Raw) string {
	var root any
	if json.Unmarshal(schema, &root) != nil {
		return ""
	}
	var text strings.Builder
	var visit func(node any, depth int)
	visit = func(node any, depth int) {
		object, _ := node.(map[string]any)
		if object == nil || depth > maxArgumentDepth || text.Len() > maxFieldSize {
			return
		}
		choices, _ := object["enum"].([]any)
		for _, value := range append(choices, object["description"]) {
			if s, ok := value.(string); ok {
				text.WriteString(s + " ")
			}
		}
		properties, _ := object["properties"].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			text.WriteString(name + " ")
			visit(properties[name], depth+1)
		}
		visit(object["items"], depth+1)
	}
	visit(root, 0)
	return text.String()
}
