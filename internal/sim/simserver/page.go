package simserver

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// page writes metrics as Python's prometheus_client does, which Go's client cannot be made to: whole numbers end in
// ".0", in bucket bounds too, and every counter and histogram is followed by a gauge of its creation time. A scraper
// that is tested against the simulator must meet those.
type page struct {
	families []family // each rank adds its series to the same ones
	text     *[]byte  // of the family being written
	common   []string // labels of every series
	created  float64  // seconds since 1970; zero leaves those gauges out, as the client does when several processes share a page
}

type family struct {
	name string
	text []byte
}

func (p *page) bytes() []byte {
	text := make([]byte, 0, 48<<10)
	for _, f := range p.families {
		text = append(text, f.text...)
	}
	return text
}

type series struct {
	labels string
	value  float64
}

type number interface{ int | int64 | float64 }

func plain[N number](value N) series { return series{value: float64(value)} }

func labelled[N number](name, text string, value N) series {
	return series{label(name, text), float64(value)}
}

func label(name, text string) string {
	for _, escape := range [...][2]string{{`\`, `\\`}, {`"`, `\"`}, {"\n", `\n`}} {
		text = strings.ReplaceAll(text, escape[0], escape[1])
	}
	return name + `="` + strings.ToValidUTF8(text, "\uFFFD") + `"`
}

func (p *page) gauge(name, help string, all ...series) {
	p.header(name, help, "gauge")
	for _, s := range all {
		p.sample(name, s.labels, s.value)
	}
}

func (p *page) counter(name, help string, all ...series) {
	p.header(name+"_total", help, "counter")
	for i, s := range all {
		p.sample(name+"_total", s.labels, s.value)
		all[i].value = p.created
	}
	if p.created > 0 {
		p.gauge(name+"_created", help, all...)
	}
}

func (p *page) histogram(name, help string, h *histogram) {
	p.header(name, help, "histogram")
	bucket, count := name+"_bucket", int64(0)
	for i, n := range h.counts[:len(h.bounds)+1] {
		bound := math.Inf(1)
		if i < len(h.bounds) {
			bound = h.bounds[i]
		}
		count += n
		p.sample(bucket, `le="`+string(appendFloat(nil, bound))+`"`, float64(count))
	}
	p.sample(name+"_count", "", float64(count))
	p.sample(name+"_sum", "", h.sum)
	if p.created > 0 {
		p.gauge(name+"_created", help, plain(p.created))
	}
}

func (p *page) header(name, help, kind string) {
	i := slices.IndexFunc(p.families, func(f family) bool { return f.name == name })
	if i < 0 {
		i = len(p.families)
		p.families = append(p.families, family{name, appendAll(nil, "# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n")})
	}
	p.text = &p.families[i].text
}

// sample writes its labels in the order of their names.
func (p *page) sample(name, own string, value float64) {
	labels := append(make([]string, 0, 4), p.common...)
	if own != "" {
		labels = append(labels, own)
		slices.Sort(labels)
	}
	text := append(*p.text, name...)
	separator := "{"
	for _, l := range labels {
		text, separator = appendAll(text, separator, l), ","
	}
	*p.text = append(appendFloat(append(text, "} "...), value), '\n')
}

func appendFloat(b []byte, value float64) []byte {
	switch {
	case value >= 1e6 || value > 0 && value < 1e-4:
		return strconv.AppendFloat(b, value, 'e', -1, 64)
	case value == math.Trunc(value):
		return strconv.AppendFloat(b, value, 'f', 1, 64)
	}
	return strconv.AppendFloat(b, value, 'f', -1, 64)
}
