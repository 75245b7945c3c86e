// Package toolsearch ranks the definitions of tools for a request in a user's words. It needs no
// network and no model.
//
// Each host's tools get an [Index] of their own, so a host that changes costs only its own index.
// [Search] ranks across indexes with BM25F: a word counts for more if few tools have it, and for more
// in a name than in a description. words.go turns text into terms.
package toolsearch

import (
	"math"
	"slices"
)

// Hit is a tool that matches a query.
type Hit struct {
	Index, Tool int // its place among the indexes, and in its index
	Score       float64
}

// Search returns the best tools for a query, best first and at most limit. Among equals, the earlier
// comes first. A tool for which accept returns false is left out.
func Search(query string, indexes []*Index, limit int, accept func(Hit) bool) []Hit {
	// The tools of all indexes are numbered in one row.
	starts, total := make([]int, len(indexes)), 0
	for i, index := range indexes {
		starts[i] = total
		total += index.size
	}
	scores := make([]float64, total)
	best := make([]float64, total)
	var touched []int
	isIndexed := func(term string) bool { return frequency(term, indexes) > 0 }
	for _, alternatives := range queryTerms(query, isIndexed) {
		// A word and its synonyms count once together, as the best of them.
		for _, term := range alternatives {
			weight := term.weight * rarity(frequency(term.text, indexes), total)
			for i, index := range indexes {
				for _, p := range index.postings[term.text] {
					at := starts[i] + int(p.tool)
					if best[at] == 0 {
						touched = append(touched, at)
					}
					best[at] = max(best[at], weight*float64(p.strength))
				}
			}
		}
		for _, at := range touched {
			scores[at] += best[at]
			best[at] = 0
		}
		touched = touched[:0]
	}
	var matches []Hit
	for i, index := range indexes {
		for tool, score := range scores[starts[i] : starts[i]+index.size] {
			if score > 0 {
				matches = append(matches, Hit{i, tool, score})
			}
		}
	}
	return bestOf(matches, limit, accept)
}

// frequency returns how many tools have a term.
func frequency(term string, indexes []*Index) int {
	found := 0
	for _, index := range indexes {
		found += len(index.postings[term])
	}
	return found
}

// rarity is the inverse document frequency of a term, as BM25 defines it.
func rarity(found, total int) float64 {
	return math.Log(1 + (float64(total-found)+0.5)/(float64(found)+0.5))
}

// bestOf keeps the best accepted matches in order, which is much quicker than sorting them all.
func bestOf(matches []Hit, limit int, accept func(Hit) bool) []Hit {
	var top []Hit
	for _, hit := range matches {
		place := len(top)
		for place > 0 && top[place-1].Score < hit.Score {
			place--
		}
		if place < limit && accept(hit) {
			top = slices.Insert(top, place, hit)
			top = top[:min(len(top), limit)]
		}
	}
	return top
}
