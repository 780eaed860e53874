package journal

import (
	"encoding/json"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestFieldsReadBackAsJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.OneOf(rapid.Byte(), rapid.ByteRange(' ', '~'))).Draw(t, "text"))
		n, micros := rapid.Int().Draw(t, "n"), rapid.Int64Range(-1e14, 1e14).Draw(t, "micros")
		at := time.UnixMicro(rapid.Int64Range(0, 4e15).Draw(t, "at")).In(time.FixedZone("", 3600))
		line := Time(Secs(Int(Text(nil, `{"Text":`, text), `,"N":`, n), `,"Secs":`, time.Duration(micros*1e3)), `,"At":`, at)
		var got struct {
			Text string
			N    int
			Secs float64
			At   time.Time
		}
		err := json.Unmarshal(append(line, '}'), &got)
		if err != nil || got.Text != string([]rune(text)) || got.N != n || got.Secs != float64(micros)/1e6 || !got.At.Equal(at) {
			t.Fatalf("%s is read as %+v (%v)", line, got, err)
		}
	})
}
