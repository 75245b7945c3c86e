package bench

import (
	"fmt"
	"math"
	"strings"
)

// The measures of the chart, in pixels.
const (
	chartWidth = 800
	barsLeft   = 250
	barsWidth  = 340
	barPitch   = 22
)

// drawing is a chart that grows downwards.
type drawing struct {
	body []byte
	y    int
	most float64 // the ratio at the right end of the axis
}

func (d *drawing) add(format string, args ...any) { d.body = fmt.Appendf(d.body, format+"\n", args...) }

func (d *drawing) x(ratio float64) float64 { return barsLeft + ratio/d.most*barsWidth }

func withoutMarkup(text string) string { return strings.ReplaceAll(text, "`", "") }

// chart draws each ratio of the comparisons as a bar, and the range of its rounds as a whisker.
func chart(comparisons []comparison) []byte {
	d := &drawing{y: 56, most: 2}
	for _, c := range comparisons {
		for _, r := range c.routes {
			for _, s := range r.scores {
				d.most = max(d.most, math.Ceil(s.most))
			}
		}
	}
	d.add(`<text x="16" y="28" font-size="16" font-weight="600">Calls a second, as a ratio</text>`)
	d.add(`<text x="16" y="47" fill="#59636e">%s</text>`,
		"Longer is faster; the dashed line is equal speed. Bars are medians, whiskers the range of rounds.")
	for _, c := range comparisons {
		d.comparison(c)
	}
	d.axis()
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d"
font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<title>Calls a second through the bridge, as a ratio to mcp-proxy, to a direct server and to HTTP</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%[3]s</svg>
`, chartWidth, d.y+36, d.body)
}

func (d *drawing) comparison(c comparison) {
	d.add(`<text x="16" y="%d" font-weight="600">%s</text>`, d.y+26, withoutMarkup(c.title))
	d.y += 36
	top := d.y
	for i, l := range loads() {
		d.add(`<text x="16" y="%d">%s</text>`, d.y+14, l.name)
		for j, r := range c.routes[1:] {
			d.bar(withoutMarkup(r.name), []string{"#6ea8e6", "#c5ccd3"}[j], r.scores[i], c.routes[0].scores[i])
		}
		d.y += 5
	}
	d.add(`<path d="M%.1f %dV%d" stroke="#1f2328" stroke-dasharray="3 3"/>`, d.x(1), top-2, d.y)
}

func (d *drawing) bar(name, color string, s, base score) {
	baseline := d.y + 14
	d.add(`<text x="%d" y="%d" text-anchor="end" fill="#59636e">%s</text>`, barsLeft-8, baseline, name)
	d.add(`<rect x="%d" y="%d" width="%.1f" height="18" rx="2" fill="%s"/>`, barsLeft, d.y+1, d.x(s.ratio)-barsLeft, color)
	d.add(`<path d="M%.1f %dv8m0 -4H%.1fm0 -4v8" stroke="#1f2328" fill="none"/>`, d.x(s.least), d.y+6, d.x(s.most))
	d.add(`<text x="%d" y="%d" text-anchor="end" font-weight="600">%.2f×</text>`, barsLeft+barsWidth+52, baseline, s.ratio)
	d.add(`<text x="%d" y="%d" text-anchor="end" fill="#59636e">%s against %s</text>`,
		chartWidth-16, baseline, thousands(s.rate), thousands(base.rate))
	d.y += barPitch
}

func (d *drawing) axis() {
	d.add(`<path d="M%d %dh%d" stroke="#818b98"/>`, barsLeft, d.y+4, barsWidth)
	for ratio := 0.0; ratio <= d.most; ratio += math.Ceil(d.most / 10) {
		d.add(`<path d="M%.1f %dv4" stroke="#818b98"/>`, d.x(ratio), d.y+4)
		d.add(`<text x="%.1f" y="%d" text-anchor="middle" fill="#59636e">%g×</text>`, d.x(ratio), d.y+23, ratio)
	}
}
