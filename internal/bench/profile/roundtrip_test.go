package profile_test

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/config"
)

func TestWhatIsWrittenReadsBackAndPastesIntoAConfig(t *testing.T) {
	base, err := profile.ReadFile(sample)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(rt *rapid.T) {
		secs := func(limit float64) float64 { return limit * rapid.Float64Range(0, 1).Draw(rt, "share") }
		c := *base
		c.CostModel = profile.CostModel{PrefillTokenSecs: secs(1), PrefillPairSecs: secs(0.001), PrefillFixedSecs: secs(60), DecodeInterferenceSecs: secs(60)}
		c.Measurement.Model = rapid.String().Draw(rt, "model")
		check := func(where string, got profile.CostModel) {
			for i := range reflect.TypeOf(got).NumField() {
				have, want := reflect.ValueOf(got).Field(i).Float(), reflect.ValueOf(c.CostModel).Field(i).Float()
				if math.Abs(have-want) > 1e-5*want {
					rt.Fatalf("%s: got %+v, want %+v", where, got, c.CostModel)
				}
			}
		}

		back, err := profile.Parse([]byte(c.YAML()))
		if err != nil || back.Engine != c.Engine || !reflect.DeepEqual(back.Assumed, c.Assumed) {
			rt.Fatalf("read back %+v, %v", back, err)
		}
		check("the file", back.CostModel)
		var record struct{ Measurement struct{ Model string } }
		if err := yaml.Unmarshal([]byte(c.YAML()), &record); err != nil || record.Measurement.Model != c.Measurement.Model {
			rt.Fatalf("the model's name reads back as %q, %v", record.Measurement.Model, err)
		}

		pasted := "routing:\n  " + strings.ReplaceAll(c.CostModel.YAML(), "\n", "\n  ")
		cfg, warnings, err := config.Load(write(t, pasted), config.Overrides{URLs: []string{"http://127.0.0.1:8000"}})
		if err != nil || len(warnings) > 0 {
			rt.Fatalf("the config says %v, %q", err, warnings)
		}
		m := cfg.Routing.CostModel
		check("the config", profile.CostModel{
			PrefillTokenSecs: m.PrefillTokenSecs, PrefillPairSecs: m.PrefillPairSecs,
			PrefillFixedSecs: m.PrefillFixedSecs, DecodeInterferenceSecs: m.DecodeInterferenceSecs,
		})
	})
}

func FuzzParse(f *testing.F) {
	text := sampleText(f)
	f.Add([]byte(withoutRecord(text)))
	f.Add([]byte("format: &a inferrail-calibration/1\ncost_model: &b {prefill_token_secs: *b}\nassumed: [*a]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := profile.Parse(data)
		if err != nil {
			return
		}
		again, err := profile.Parse([]byte(c.YAML()))
		if err != nil || again.YAML() != c.YAML() {
			t.Fatalf("an accepted file does not survive being written: %v\n%s", err, c.YAML())
		}
	})
}
