package bench

import (
	"fmt"
	"math"
	"slices"
)

// chart draws each row's ratio as a bar, and the range of its rounds as a whisker.
func chart(direct, proxy []row) []byte {
	const width, left, span, pitch = 760, 130, 400, 26
	groups := []struct {
		title string
		rows  []row
	}{
		{"Against a direct go-sdk server, revision " + direct[0].revision, direct[:len(direct)/2]},
		{"Against a direct go-sdk server, revision " + direct[len(direct)-1].revision, direct[len(direct)/2:]},
		{"Against mcp-proxy, with one stdio server behind both", proxy},
	}
	most := 2.0
	for _, r := range slices.Concat(direct, proxy) {
		most = max(most, math.Ceil(r.light.most))
	}
	x := func(ratio float64) float64 { return left + ratio/most*span }
	var body []byte
	add := func(format string, args ...any) { body = fmt.Appendf(body, format+"\n", args...) }
	add(`<text x="16" y="28" font-size="16" font-weight="600">Calls a second through the bridge, as a ratio</text>`)
	add(
		`<text x="16" y="47" fill="#59636e">Longer is faster; the dashed line is equal speed. Bars are medians, whiskers the range of rounds.</text>`,
	)
	y := 56
	for _, g := range groups {
		y += 26
		add(`<text x="16" y="%d" font-weight="600">%s</text>`, y, g.title)
		y += 10
		top := y
		for _, r := range g.rows {
			c := r.light
			add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+15, r.load.name)
			add(`<rect x="%d" y="%d" width="%.1f" height="18" rx="2" fill="#6ea8e6"/>`, left, y+2, x(c.ratio)-left)
			add(`<path d="M%.1f %dv8m0 -4H%.1fm0 -4v8" stroke="#1f2328" fill="none"/>`, x(c.least), y+7, x(c.most))
			add(`<text x="%d" y="%d" text-anchor="end" font-weight="600">%.2f×</text>`, left+span+52, y+15, c.ratio)
			add(`<text x="%d" y="%d" text-anchor="end" fill="#59636e">%s against %s</text>`, width-16, y+15, thousands(c.ours), thousands(c.theirs))
			y += pitch
		}
		add(`<path d="M%.1f %dV%d" stroke="#1f2328" stroke-dasharray="3 3"/>`, x(1), top-2, y)
	}
	add(`<path d="M%d %dh%d" stroke="#818b98"/>`, left, y+4, span)
	for ratio := 0.0; ratio <= most; ratio += math.Ceil(most / 10) {
		add(
			`<path d="M%.1f %dv4" stroke="#818b98"/><text x="%[1]f" y="%[3]d" text-anchor="middle" fill="#59636e">%[4]g×</text>`,
			x(ratio),
			y+4,
			y+23,
			ratio,
		)
	}
	return fmt.Appendf(
		nil,
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<title>Calls a second through the bridge, as a ratio to a direct server and to mcp-proxy</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%[3]s</svg>
`,
		width,
		y+36,
		body,
	)
}
