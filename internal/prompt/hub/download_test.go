package hub

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzNoListingLeadsOutOfTheCache(f *testing.F) {
	f.Add(`{"sha":"` + strings.Repeat("a", 40) + `","siblings":[{"rfilename":"tokenizer.json","blobId":"../a"},` +
		`{"rfilename":"additional_chat_templates/a.jinja","lfs":{"sha256":"b"}},{"rfilename":"../config.json"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		list, err := readListing(strings.NewReader(body))
		if err != nil {
			return
		}
		if last := list.Files[len(list.Files)-1]; last.Name != mainFile {
			t.Errorf("%q comes last", last.Name)
		}
		for _, f := range list.Files {
			if !filepath.IsLocal(f.Name) || filepath.ToSlash(filepath.Clean(f.Name)) != f.Name || strings.ContainsAny(list.Commit+f.blob(), `./\`) {
				t.Errorf("commit %q, file %q, blob %q", list.Commit, f.Name, f.blob())
			}
		}
	})
}
