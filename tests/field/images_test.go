package field_test

import (
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

func image(fill byte, size int) string {
	return "data:image/png;base64," + strings.Repeat(string(fill), size)
}

func withImage(words, url string) string {
	return `{"role":"user","content":[{"type":"text","text":"` + words + `"},{"type":"image_url","image_url":{"url":"` + url + `"}}]}`
}

func TestLargeImagesPassAndWeighAsImages(t *testing.T) {
	f := newFleet(t, 2)
	g := start(t, f, tokenizer("builtin:sim"))
	small := g.Explain(chat("small", whole, withImage("Look.", image('A', 100))).body).PromptTokens
	for _, size := range []int{10 << 20, 30 << 20} {
		r := chat(named(size), streamed, withImage("Look.", image('A', size)))
		if g.serve(r); f.only(r.name).size != len(r.body) || f.only(r.name).sum != crc32.ChecksumIEEE([]byte(r.body)) {
			t.Errorf("a body of %d bytes was changed", len(r.body))
		}
		if tokens := g.Explain(r.body).PromptTokens; tokens > 2*small {
			t.Errorf("an image of %d bytes counts as %d tokens, and a small one as %d", size, tokens, small)
		}
	}
}

type filler struct{}

func (filler) Read(p []byte) (int, error) { return len(p), nil }

func TestAnOversizeBodyGetsAJSON413(t *testing.T) {
	f := newFleet(t, 1)
	g := start(t, f)
	size := g.Config.Server.MaxBodyBytes + 1
	for _, announced := range []int64{size, -1} {
		req, err := http.NewRequestWithContext(g.clients, http.MethodPost, g.URL+rig.ChatPath, io.LimitReader(filler{}, size))
		must(err)
		req.ContentLength = announced
		rig.Refused(t, rig.Read(g.HTTP.Do(req)), http.StatusRequestEntityTooLarge, "server.max_body_bytes")
	}
	if len(f.seen("")) > 0 {
		t.Error("it reached the engine")
	}
}

func TestImagesKeepAffinityUpToTheFirstThatDiffers(t *testing.T) {
	each(t, map[string]string{"content": "", "tokens": "builtin:sim"}, func(t *testing.T, spec string) {
		takeTurn(t)
		f := newFleet(t, 4)
		g := start(t, f, tokenizer(spec))
		for i, e := range f {
			var messages []string
			for turn := range 6 {
				asked := rig.Message("user", text(named(i, turn), 1000))
				if turn == 2 {
					asked = withImage("What is on my screen?", image('A'+byte(i), 200<<10))
				}
				r := chat(named("turn", i, turn), whole, append(messages, asked)...)
				if messages = append(messages, asked, rig.Message("assistant", "I see.")); turn == 0 {
					g.through(e.id, func() { g.serve(r) })
				} else if g.serve(r); f.only(r.name).engine != e {
					t.Errorf("%s went to %s, want %s", r.name, f.only(r.name).engine.id, e.id)
				}
			}
		}

		// One engine has all of the text after another image, and one has the right image and little of the text.
		about := func(name string, fill byte, tokens int) request {
			return chat(name, whole, withImage("Compare.", image('Z', 1000)+string(fill)), rig.Message("user", text("notes", tokens)))
		}
		g.through("e0", func() { g.serve(about("other image", 'X', 8000)) })
		g.through("e1", func() { g.serve(about("same image", 'Y', 1000)) })
		if g.serve(about("asked", 'Y', 8000)); f.only("asked").engine != f[1] {
			t.Errorf("it went to %s, want e1", f.only("asked").engine.id)
		}
	})
}

func TestAnImagesURLIsNeverFetched(t *testing.T) {
	each(t, map[string]string{"content": "", "tokens": "builtin:sim", "asking": "builtin:engine"}, func(t *testing.T, spec string) {
		takeTurn(t)
		all := newFleet(t, 2)
		g := start(t, all[:1], tokenizer(spec))
		g.serve(chat("linked", whole, withImage("Look.", "http://"+all[1].addr+"/cat.png")))
		// An engine that was asked for the tokens would fetch it too.
		if g.Stop(); !slices.Equal(all.counts(""), []int{1, 0}) {
			t.Errorf("the engine and the image's host got %v requests", all.counts(""))
		}
	})
}
