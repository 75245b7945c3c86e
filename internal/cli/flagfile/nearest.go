package flagfile

import "strings"

var separators = strings.NewReplacer("-", "", "_", "", " ", "", ".", "")

// nearest returns the known key that was likely meant, if any: one that is a few typos away, or
// else one that has the key in it.
func nearest(key string, known []string) (meant string) {
	key = separators.Replace(strings.TrimPrefix(strings.ToLower(key), "mcpbridge_"))
	if len(key) > 80 {
		return ""
	}
	least := min(1+len(key)/4, 3) + 1
	for _, name := range known {
		folded := separators.Replace(name)
		if d := distance(key, folded); d < least {
			meant, least = name, d
		} else if meant == "" && len(key) > 3 && strings.Contains(folded, key) {
			meant = name
		}
	}
	return meant
}

// distance is the least number of bytes to add, drop or change.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
