package tokenizer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// MaxFileBytes bounds each file that is read, after decompression.
const MaxFileBytes = 256 << 20

// ErrDeclined is wrapped by Load's error for a tokenizer that may be sound, but is of a kind not implemented here.
var ErrDeclined = errors.New("is not supported")

func declined(format string, args ...any) error {
	return fmt.Errorf("%s %w", fmt.Sprintf(format, args...), ErrDeclined)
}

// files are the parts of a model directory that shape its tokenizer. All but the first may be missing.
type files struct {
	tokenizer   jsonview.Value // tokenizer.json
	config      jsonview.Value // tokenizer_config.json
	model       jsonview.Value // config.json
	specialMap  jsonview.Value // special_tokens_map.json
	addedTokens jsonview.Value // added_tokens.json

	repository string // "org/name", if that is known
}

// Load builds the tokenizer that transformers 5.17 builds from a model directory. tokenizer.json may be there as
// tokenizer.json.gz.
func Load(dir fs.FS) (*Tokenizer, error) { return loadRepository(dir, "") }

// LoadDir is Load for a path. If that lies in a Hugging Face cache it names the repository, by which transformers
// picks the class of a few models.
func LoadDir(dir string) (*Tokenizer, error) {
	repository := ""
	for part := range strings.SplitSeq(filepath.ToSlash(dir), "/") {
		if name, ok := strings.CutPrefix(part, "models--"); ok {
			repository = strings.Replace(name, "--", "/", 1)
		}
	}
	return loadRepository(os.DirFS(dir), repository)
}

func loadRepository(dir fs.FS, repository string) (*Tokenizer, error) {
	f, err := readFiles(dir)
	if err != nil {
		return nil, err
	}
	f.repository = repository
	p, err := choosePipeline(f)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{spacesEarly: p.spacesEarly, prependsSpace: p.prependsSpace, prefix: p.prefix, stages: p.stages}
	if p.nfc {
		t.nfc = loadNormalizer()
	}
	model := f.tokenizer.Get("model")
	vocab, err := readVocabulary(model.Get("vocab"))
	if err != nil {
		return nil, fmt.Errorf("tokenizer.json: %w", err)
	}
	if t.bpe, err = newBPE(vocab, model.Get("merges"), p); err != nil {
		return nil, err
	}
	if t.bpe.chars != nil {
		t.stages = []stage{{pattern: t.bpe.chars}}
	}
	if !p.dropsFrame {
		if err := t.readFrame(f.tokenizer.Get("post_processor")); err != nil {
			return nil, err
		}
	}
	if err := t.addTokens(f, p, vocab); err != nil {
		return nil, err
	}
	return t, nil
}

func readFiles(dir fs.FS) (f files, err error) {
	read := func(name string) (v jsonview.Value) {
		if err == nil {
			v, err = ReadJSON(dir, name)
		}
		return v
	}
	if f.tokenizer = read("tokenizer.json"); !isSet(f.tokenizer) {
		f.tokenizer = read("tokenizer.json.gz")
	}
	f.config, f.model = read("tokenizer_config.json"), read("config.json")
	// transformers reads these older files only when the config does not list the added tokens.
	if f.config.Get("added_tokens_decoder").Kind() == jsonview.Missing {
		f.specialMap, f.addedTokens = read("special_tokens_map.json"), read("added_tokens.json")
	}
	if err == nil && !isSet(f.tokenizer) {
		err = errors.New("there is no tokenizer.json")
	}
	return f, err
}

// ReadJSON reads one of a model directory's files, which must hold an object. It returns the zero Value if there is
// no such file.
func ReadJSON(dir fs.FS, name string) (jsonview.Value, error) {
	data, err := ReadFile(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return jsonview.Value{}, nil
	}
	if err != nil {
		return jsonview.Value{}, err
	}
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return jsonview.Value{}, fmt.Errorf("%s is a Git LFS pointer, which `git lfs pull` replaces with the file", name)
	}
	v, err := jsonview.Parse(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if err != nil {
		return v, fmt.Errorf("%s is not valid JSON: %w", name, err)
	}
	if v.Kind() != jsonview.Object {
		return v, fmt.Errorf("%s does not hold a JSON object", name)
	}
	return v, nil
}

// ReadFile reads a file of up to MaxFileBytes, and decompresses it if its name ends in .gz.
func ReadFile(dir fs.FS, name string) ([]byte, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var r io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		if r, err = gzip.NewReader(file); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, MaxFileBytes>>20)
	}
	return data, nil
}

func isSet(v jsonview.Value) bool { return v.Kind() != jsonview.Missing && v.Kind() != jsonview.Null }
