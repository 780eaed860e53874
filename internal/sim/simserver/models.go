package simserver

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	maxAdapters     = 4096
	maxAdapterBytes = 4096 // for its name, and for its path
)

// Adapter is a LoRA adapter. Nothing is read from its path, but each name and path has a cache of its own.
type Adapter struct{ Name, Path string }

// model is what runs a request: an adapter, or else the base model, which has no path.
type model Adapter

func (m model) isAdapter() bool { return m.Path != "" }

type adapters struct {
	mu     sync.Mutex // guards loaded
	loaded []Adapter  // replaced whole, so that a reader may keep it
}

func (a *adapters) list() []Adapter {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loaded
}

func indexAdapter(adapters []Adapter, name string) int {
	return slices.IndexFunc(adapters, func(a Adapter) bool { return a.Name == name })
}

// LoadAdapter starts serving an adapter.
func (s *Server) LoadAdapter(a Adapter) error {
	if err := s.loadAdapter(a, false); err != nil {
		return err
	}
	return nil
}

// UnloadAdapter stops serving an adapter, and reports whether it was loaded. Its requests run to their end.
func (s *Server) UnloadAdapter(name string) bool {
	s.adapters.mu.Lock()
	defer s.adapters.mu.Unlock()
	i := indexAdapter(s.adapters.loaded, name)
	if i >= 0 {
		s.adapters.loaded = slices.Delete(slices.Clone(s.adapters.loaded), i, i+1)
	}
	return i >= 0
}

func (s *Server) loadAdapter(a Adapter, replace bool) *openai.Error {
	s.adapters.mu.Lock()
	defer s.adapters.mu.Unlock()
	loaded := slices.Clone(s.adapters.loaded)
	switch i := indexAdapter(loaded, a.Name); {
	case a.Name == "" || a.Path == "" || max(len(a.Name), len(a.Path)) > maxAdapterBytes:
		return invalidAdapter("An adapter needs a `lora_name` and a `lora_path`, each of 1 to %d bytes.", maxAdapterBytes)
	case slices.Contains(s.config.ServedModelNames, a.Name):
		return invalidAdapter("The adapter `%s` has the name of the base model.", a.Name)
	case i >= 0 && !replace:
		return invalidAdapter("The adapter `%s` is already loaded. Set `load_inplace` to replace it.", a.Name)
	case i >= 0:
		loaded[i] = a
	case len(loaded) == maxAdapters:
		return invalidAdapter("The limit of %d adapters has been reached.", maxAdapters)
	default:
		loaded = append(loaded, a)
	}
	s.adapters.loaded = loaded
	return nil
}

func invalidAdapter(format string, args ...any) *openai.Error {
	return &openai.Error{Status: http.StatusBadRequest, Type: "InvalidUserInput", Message: fmt.Sprintf(format, args...)}
}

func (s *Server) loadRequested(f *fields) (outcome string) {
	a, replace := Adapter{f.text("lora_name"), f.text("lora_path")}, f.flag("load_inplace")
	if f.err == nil {
		f.fail(s.loadAdapter(a, replace))
	}
	return "added"
}

func (s *Server) unloadRequested(f *fields) (outcome string) {
	if name := f.text("lora_name"); name == "" {
		f.fail(invalidAdapter("`lora_name` is required."))
	} else if !s.UnloadAdapter(name) {
		f.fail(openai.Errorf(http.StatusNotFound, "The adapter `%.256s` is not loaded.", name))
	}
	return "removed"
}

func (s *Server) changeAdapters(change func(*fields) (outcome string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		if err := s.readBody(w, r, &body); err != nil {
			s.refuse(w, err)
			return
		}
		req, err := scanJSON(r, openai.Completion, body.Bytes())
		if err != nil {
			s.refuse(w, err)
			return
		}
		f := &fields{body: req.Root}
		switch outcome := change(f); {
		case f.err != nil:
			s.refuse(w, f.err)
		case s.config.Manner == SGLang:
			writeValue(w, map[string]any{"success": true, "error_message": ""})
		default:
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = io.WriteString(w, "Success: LoRA adapter '"+f.text("lora_name")+"' "+outcome+" successfully.") // the client may have left
		}
	}
}

// resolve returns the model that a request names. SGLang checks no name but an adapter's, which it takes from
// "base:adapter" or from loraPath, so it answers for any other with its base model.
func (s *Server) resolve(name, loraPath string) (model, *openai.Error) {
	names := s.config.ServedModelNames
	base := model{Name: names[0]}
	if s.config.Manner == SGLang {
		if _, suffix, _ := strings.Cut(name, ":"); suffix != "" && !slices.Contains(names, name) {
			loraPath = suffix
		}
		if name = loraPath; name == "" {
			return base, nil
		}
	} else if name == "" || slices.Contains(names, name) {
		return base, nil
	}
	loaded := s.adapters.list()
	if i := indexAdapter(loaded, name); i >= 0 {
		return model(loaded[i]), nil
	}
	if s.config.Manner == SGLang {
		return base, badRequest("", "The adapter `%.256s` is not loaded.", name)
	}
	return base, openai.Errorf(http.StatusNotFound, "The model `%.256s` does not exist. This engine serves %s.",
		name, strings.Join(names, ", ")).About("model")
}

func (s *Server) listModels(w http.ResponseWriter, _ *http.Request) {
	var cards [][]byte
	if !s.Faults().has(NoModels) {
		for _, name := range s.config.ServedModelNames {
			cards = append(cards, s.modelCard(name, s.config.Root, "", fmt.Sprint(s.config.Engine.MaxModelLen)))
		}
		for _, a := range s.adapters.list() {
			cards = append(cards, s.modelCard(a.Name, a.Path, s.config.ServedModelNames[0], "null"))
		}
	}
	openai.WriteJSON(w, http.StatusOK, fmt.Appendf(nil, `{"object":"list","data":%s}`, list(cards)))
}

func (s *Server) modelCard(name, root, parent, maxModelLen string) []byte {
	now := time.Now().Unix()
	b := fmt.Appendf(nil, `{"id":%s,"object":"model","created":%d,"owned_by":"%s","root":%s,"parent":%s,"max_model_len":%s`,
		quote(name), now, s.config.Manner, quote(root), quoteOrNull(parent), maxModelLen)
	if s.config.Manner == VLLM {
		b = fmt.Appendf(b, `,"permission":[{"id":"modelperm-%s","object":"model_permission","created":%d,`+
			`"allow_create_engine":false,"allow_sampling":true,"allow_logprobs":true,"allow_search_indices":false,`+
			`"allow_view":true,"allow_fine_tuning":false,"organization":"*","group":null,"is_blocking":false}]`, randomID(), now)
	}
	return append(b, '}')
}
