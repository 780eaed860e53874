package prompt

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	hubToken = "hf_secret"
	// As `git hash-object` and `sha256sum` print them for "{}".
	gitID = "9e26dfeeb6e641a33dae4961196235bdb965b21b"
	lfsID = "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
)

// mockHub serves org/name, whose files all hold "{}" and whose tokenizer.json is on another host.
type mockHub struct {
	*httptest.Server
	home string

	mu       sync.Mutex // guards the rest
	commit   string
	asked    []string
	override map[string]http.HandlerFunc // by the path's last part
}

func newMockHub(t *testing.T) *mockHub {
	h := &mockHub{home: t.TempDir(), commit: strings.Repeat("a", 40)}
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect to another host")
		}
		_, _ = w.Write([]byte("{}"))
	}))
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.asked = append(h.asked, r.URL.EscapedPath())
		switch name := filepath.Base(r.URL.Path); {
		case h.override[name] != nil:
			h.override[name](w, r)
		case r.Header.Get("Authorization") != "Bearer "+hubToken:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/api/models/org/name/revision/"):
			files := []fields{{"rfilename": "tokenizer.json", "blobId": gitID, "lfs": fields{"sha256": lfsID}}}
			for _, name := range []string{
				"config.json", "additional_chat_templates/tool_use.jinja", "model.safetensors", "onnx/config.json",
				"../../../config.json", "additional_chat_templates/../../../../x.jinja", "/config.json",
			} {
				files = append(files, fields{"rfilename": name, "blobId": "../../../blob"})
			}
			_ = json.NewEncoder(w).Encode(fields{"sha": h.commit, "siblings": files})
		case name == "tokenizer.json":
			http.Redirect(w, r, store.URL, http.StatusFound)
		case r.URL.RawQuery == "": // the hub redirects to itself, where the token is still needed
			http.Redirect(w, r, r.URL.Path+"?moved", http.StatusTemporaryRedirect)
		default:
			_, _ = w.Write([]byte("{}"))
		}
	}))
	t.Cleanup(store.Close)
	t.Cleanup(h.Close)
	for _, name := range strings.Fields("HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HUB_OFFLINE TRANSFORMERS_OFFLINE HF_TOKEN_PATH HUGGING_FACE_HUB_TOKEN") {
		t.Setenv(name, "")
	}
	t.Setenv("HF_HOME", h.home)
	t.Setenv("HF_ENDPOINT", h.URL+"/")
	t.Setenv("HF_TOKEN", hubToken)
	return h
}

// reset sets what the hub serves, and returns what it has been asked since the last call.
func (h *mockHub) reset(commit string, override map[string]http.HandlerFunc) (asked []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	asked, h.asked, h.commit, h.override = h.asked, nil, commit, override
	return asked
}

func (h *mockHub) files(t *testing.T) (files []string) {
	if err := fs.WalkDir(os.DirFS(h.home), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			target, _ := os.Readlink(filepath.Join(h.home, path))
			files = append(files, strings.TrimSpace(strings.TrimPrefix(path, "hub/models--org--name/")+" "+target))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func TestADownloadFillsTheCacheAndOutlivesTheHub(t *testing.T) {
	h := newMockHub(t)
	first, second := strings.Repeat("a", 40), strings.Repeat("b", 40)
	locate := func(spec, commit string) {
		t.Helper()
		if dir, err := Locate(spec); err != nil || dir != filepath.Join(h.home, "hub/models--org--name/snapshots", commit) {
			t.Fatalf("%s: %q, %v", spec, dir, err)
		}
	}
	var gateways sync.WaitGroup
	for range 4 {
		gateways.Go(func() {
			if _, err := Locate("hf://org/name"); err != nil {
				t.Error(err)
			}
		})
	}
	gateways.Wait()
	if got, want := h.files(t), []string{
		"blobs/" + lfsID, "blobs/" + gitID, "refs/main",
		"snapshots/" + first + "/additional_chat_templates/tool_use.jinja ../../../blobs/" + gitID,
		"snapshots/" + first + "/config.json ../../blobs/" + gitID,
		"snapshots/" + first + "/tokenizer.json ../../blobs/" + lfsID,
	}; !slices.Equal(got, want) {
		t.Errorf("the cache holds %q, want %q", got, want)
	}

	h.reset(first, nil)
	locate("org/name", first)
	locate("hf://org/name@refs/pr/1", first)
	if asked := h.reset(second, map[string]http.HandlerFunc{"config.json": http.NotFound}); !slices.Equal(asked,
		[]string{"/api/models/org/name/revision/refs%2Fpr%2F1"}) {
		t.Errorf("with every file cached, the hub was asked %q", asked)
	}
	locate("hf://org/name", first) // the new commit cannot be had whole
	h.reset(second, nil)
	locate("hf://org/name", second)

	h.reset(first, nil)
	t.Setenv("HF_HUB_OFFLINE", "true")
	locate("hf://org/name", second)
	if _, err := Locate("hf://org/other"); err == nil || !strings.Contains(err.Error(), "HF_HUB_OFFLINE") || len(h.reset(first, nil)) > 0 {
		t.Errorf("offline: %v", err)
	}
	t.Setenv("HF_HUB_OFFLINE", "0")
	h.Close()
	locate("hf://org/name", second)
	locate("hf://org/name@refs/pr/1", first)
	if _, err := Locate("hf://org/other"); err == nil || !strings.Contains(err.Error(), "check the network") {
		t.Errorf("without a hub: %v", err)
	}
}

func TestTheTokenMayComeFromItsFile(t *testing.T) {
	h := newMockHub(t)
	t.Setenv("HF_TOKEN", "")
	if _, err := Locate("hf://org/name"); err == nil || !strings.Contains(err.Error(), "set HF_TOKEN") {
		t.Errorf("without a token: %v", err)
	}
	if err := os.WriteFile(filepath.Join(h.home, "token"), []byte(hubToken+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Locate("hf://org/name"); err != nil {
		t.Error(err)
	}
}

func TestAFailedDownloadSaysWhyAndLeavesNoTokenizer(t *testing.T) {
	answer := func(status int, body string, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for pair := range slices.Chunk(header, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
		}
	}
	commit := strings.Repeat("a", 40)
	for _, c := range []struct {
		at, want string
		handler  http.HandlerFunc
	}{
		{"main", "does not exist or is private", answer(404, hubToken, "X-Error-Message", hubToken)},
		{"main", "no such branch", answer(404, "", "X-Error-Code", "RevisionNotFound")},
		{"main", "answered 503; try again", answer(503, "")},
		{"main", "cannot be read", answer(200, "<html>")},
		{"main", "names no commit", answer(200, `{"sha":"../../../x","siblings":[{"rfilename":"tokenizer.json"}]}`)},
		{"main", "no tokenizer.json; name the repository", answer(200, `{"sha":"`+commit+`","siblings":[{"rfilename":"tekken.json"}]}`)},
		{"config.json", "is gated: accept its terms", answer(403, "", "X-Error-Code", "GatedRepo")},
		{"tokenizer.json", "checksum", answer(200, "[]")},
		{"tokenizer.json", "broke off after 1 bytes", answer(200, "{", "Content-Length", "2")},
		{"tokenizer.json", "larger than 256 MiB", answer(200, "", "Content-Length", "300000000")},
		{"tokenizer.json", "more than 10 redirects", answer(302, "", "Location", "/tokenizer.json?signature="+hubToken)},
	} {
		t.Run(c.want, func(t *testing.T) {
			h := newMockHub(t)
			h.reset(commit, map[string]http.HandlerFunc{c.at: c.handler})
			if _, err := Locate("hf://org/name"); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), hubToken) {
				t.Errorf("got %v", err)
			}
			if left := h.files(t); slices.ContainsFunc(left, func(file string) bool { return file != "blobs/"+gitID }) {
				t.Errorf("left behind: %q", left)
			}
		})
	}
}
