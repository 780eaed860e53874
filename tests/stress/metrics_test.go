//go:build bench && linux

package stress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	prom "github.com/prometheus/common/model"
)

// page is a metrics page as Prometheus's own parser reads it.
type page prom.Vector

func parsePage(text []byte) (all page, err error) {
	decoder := expfmt.SampleDecoder{Dec: expfmt.NewDecoder(bytes.NewReader(text), expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: new(expfmt.DecodeOptions)}
	for err == nil {
		var family prom.Vector
		err = decoder.Decode(&family)
		all = append(all, family...)
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return nil, err
}

func (g gateway) metrics() page {
	text, err := newClient(g.b, false).succeed(http.MethodGet, g.admin+"/metrics", "")
	if err != nil {
		g.b.Fatal(err)
	}
	p, err := parsePage(text)
	if err != nil {
		g.b.Fatal(err)
	}
	return p
}

// sum adds up the series of inferrail_NAME that have all of the values among their labels. It is NaN if there is none.
func (p page) sum(name string, values ...string) float64 {
	total, found := 0.0, false
	for _, sample := range p {
		lacks := func(value string) bool { return !strings.Contains(sample.Metric.String(), `="`+value+`"`) }
		if string(sample.Metric[prom.MetricNameLabel]) == "inferrail_"+name && !slices.ContainsFunc(values, lacks) {
			total, found = total+float64(sample.Value), true
		}
	}
	if !found {
		return math.NaN()
	}
	return total
}

// follows checks that no count has fallen since the page before, and that each histogram's buckets rise to its count.
func (p page) follows(before map[prom.Fingerprint]prom.SampleValue) error {
	bucket := prom.SampleValue(0)
	for i, sample := range p {
		name, id := string(sample.Metric[prom.MetricNameLabel]), sample.Metric.FastFingerprint()
		switch isBucket := strings.HasSuffix(name, "_bucket"); {
		case !strings.HasPrefix(name, "inferrail_") || !isBucket && !strings.HasSuffix(name, "_total") && !strings.HasSuffix(name, "_count"):
			continue
		case sample.Value < before[id]:
			return fmt.Errorf("%v fell from %v to %v", sample.Metric, before[id], sample.Value)
		case isBucket && sample.Value < bucket:
			return fmt.Errorf("%v is below the bucket before it", sample.Metric)
		case sample.Metric["le"] == "+Inf":
			count := sample.Metric.Clone()
			delete(count, "le")
			count[prom.MetricNameLabel] = prom.LabelValue(strings.TrimSuffix(name, "_bucket") + "_count")
			if !slices.ContainsFunc(p[max(i-3, 0):min(i+3, len(p))], func(s *prom.Sample) bool { return s.Metric.Equal(count) && s.Value == sample.Value }) {
				return fmt.Errorf("%v is not its histogram's count", sample.Metric)
			}
			bucket = 0
		case isBucket:
			bucket = sample.Value
		}
		before[id] = sample.Value
	}
	return nil
}

// BenchmarkScrapesAmongStreams reads the gateway's metrics a hundred times a second, and judges the pages afterwards.
func BenchmarkScrapesAmongStreams(b *testing.B) {
	streams := scaled(2000)
	s := newSheet(b, "/metrics is scraped 100 times a second among %d streams", streams)
	engines := startEngines(b, 3, roomyEngine+"--prefill-fixed-ms 0.1 --prefill-token-us 2 --decode-token-ms 200")
	g, c, scraper := startGateway(b, engines, ""), newClient(b, false), newClient(b, false)
	var texts [][]byte
	var faults []error
	request := func(i int) chat { return chat{seed: i, promptTokens: 50, answerTokens: 12, stream: true} }
	l := c.offerBeside(b, g, 2000, time.Second, request, 10*time.Millisecond, func() {
		text, err := scraper.succeed(http.MethodGet, g.admin+"/metrics", "")
		texts, faults = append(texts, text), append(faults, err)
	})
	most, before := 0.0, map[prom.Fingerprint]prom.SampleValue{}
	for _, text := range texts {
		p, err := parsePage(text)
		faults, most = append(faults, err, p.follows(before)), max(most, p.sum("replica_in_flight_requests"))
	}
	within(10*time.Second, func() bool { return g.metrics().sum("requests_total") == float64(streams) })

	s.none("streams that lacked a token or their end", l.errs())
	s.atLeast("most streams in flight on one page", most, 0.9*float64(streams))
	s.atLeast("scrapes a second", float64(len(texts))/l.took.Seconds(), 50)
	s.none("pages that failed, or contradicted themselves or the last", faults)
	s.exactly("requests counted at the end", int(g.metrics().sum("requests_total", "2xx")), streams)
}
