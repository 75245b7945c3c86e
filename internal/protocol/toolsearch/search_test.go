package toolsearch

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func indexOf(host string, definitions ...string) *Index {
	var tools []Tool
	for _, definition := range definitions {
		tools = append(tools, Tool{host + "_" + wire.Raw(definition).Get("name").Text(), wire.Raw(definition)})
	}
	return NewIndex(host, tools)
}

func acceptAll(Hit) bool { return true }

func TestEachPartOfADefinitionIsSearched(t *testing.T) {
	indexes := []*Index{
		indexOf("desk",
			`{"name":"about","description":"Explains archiving, and desk_mergeBranches."}`,
			`{"name":"archive"}`,
			`{"name":"mergeBranches"}`,
			`{"name":"a","title":"Invoices"}`,
			`{"name":"b","annotations":{"title":"Payroll"}}`,
			`{"name":"c","inputSchema":{"properties":{"rows":{"items":{"properties":{"due_date":{"description":"A deadline"}}}}}}}`,
			`{"name":"d","inputSchema":{"properties":{"mode":{"enum":["landscape",1]}}}}`,
			`{"name":"delete_directory"}`,
			`{"name":"e","description":"查询天气预报"}`),
		indexOf("github", `{"name":"archive"}`),
	}
	for query, want := range map[string][2]int{
		"archived":             {0, 1},
		"merging a branch":     {0, 2},
		"desk_mergeBranches":   {0, 2},
		"INVOICE":              {0, 3},
		"payroll":              {0, 4},
		"due dates":            {0, 5},
		"deadlines":            {0, 5},
		"landscape":            {0, 6},
		"remove the folder":    {0, 7},
		"天气":                   {0, 8},
		"about":                {0, 0},
		"archive it on GitHub": {1, 0},
	} {
		hits := Search(query, indexes, 5, acceptAll)
		if len(hits) == 0 || [2]int{hits[0].Index, hits[0].Tool} != want {
			t.Errorf("%q found %v, and should have found %v first", query, hits, want)
		}
	}
	if hits := Search("what is the zebra", indexes, 5, acceptAll); hits != nil {
		t.Errorf("found %v", hits)
	}
}

func TestLimitKeepsTheBestOfTheAcceptedInOrder(t *testing.T) {
	indexes, queries := randomTools(4, 50, 30)
	even := func(hit Hit) bool { return hit.Tool%2 == 0 }
	for _, query := range queries {
		all := Search(query, indexes, 200, acceptAll)
		if !slices.IsSortedFunc(all, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) }) {
			t.Fatalf("%q found %v", query, all)
		}
		want := slices.DeleteFunc(all, func(hit Hit) bool { return !even(hit) })[:5]
		if got := Search(query, indexes, 5, even); !slices.Equal(got, want) {
			t.Fatalf("%q found %v, not %v", query, got, want)
		}
	}
}

// randomTools makes seeded tools and queries from a vocabulary of the given size.
func randomTools(hosts, each, vocabulary int) (indexes []*Index, queries []string) {
	random := rand.New(rand.NewPCG(1, 2)) // It is test data.
	text := func(n int) string {
		var words []string
		for range n {
			words = append(words, fmt.Sprint("w", random.IntN(vocabulary)))
		}
		return strings.Join(words, " ")
	}
	for range hosts {
		var definitions []string
		for range each {
			definitions = append(definitions, fmt.Sprintf(`{"name":%q,"description":%q}`, text(3), text(20)))
		}
		indexes = append(indexes, indexOf(text(1), definitions...))
		queries = append(queries, text(6))
	}
	return indexes, queries
}

func FuzzSearch(f *testing.F) {
	f.Add(`{"name":"getHTTPStatus","description":"İß's 天气\n\n."}`, "'s status_ \xff")
	f.Add(`{"name":"a","inputSchema":{"properties":{"a":{"enum":3,"items":[]}}}}`, "a")
	f.Add(`{"name":""}`, "")
	f.Fuzz(func(t *testing.T, definition, query string) {
		if !wire.Valid([]byte(definition)) {
			return
		}
		indexes := []*Index{indexOf("h", definition)}
		for _, hit := range Search(query, indexes, 5, acceptAll) {
			if hit.Index != 0 || hit.Tool != 0 || !(hit.Score > 0) {
				t.Fatalf("found %v", hit)
			}
		}
		if len(Search("h", indexes, 5, acceptAll)) != 1 {
			t.Fatal("the tool is not found by its host's name")
		}
	})
}
