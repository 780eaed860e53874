package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// Limits on a download. The largest tokenizer.json in wide use has about 35 MB.
const (
	listTimeout     = 10 * time.Second
	downloadTimeout = 5 * time.Minute
	maxListBytes    = 32 << 20
	maxFileBytes    = 256 << 20
	maxFiles        = 64
)

// mainFile is the file by which a snapshot is taken to hold a tokenizer.
const mainFile = "tokenizer.json"

// Whatever the hub says becomes part of a path only if it matches one of these. Mistral's own tokenizer files are
// wanted because their presence changes how vLLM renders a chat.
var (
	wantedFile = regexp.MustCompile(`^(?:(?:tokenizer|tokenizer_config|special_tokens_map|added_tokens|chat_template|config|tekken)` +
		`\.json|tokenizer\.model\.v\w{1,8}|(?:chat_template|additional_chat_templates/\w[\w.-]{0,100})\.jinja)$`)
	commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)
	blobID   = regexp.MustCompile(`^(?:[0-9a-f]{40}|[0-9a-f]{64})$`)
)

// ErrNoTokenizer marks a repository that has nothing to download.
var ErrNoTokenizer = errors.New("the repository has no " + mainFile)

// listing is the part of the hub's description of a revision that a download needs.
type listing struct {
	Commit string `json:"sha"`
	Files  []file `json:"siblings"`
}

type file struct {
	Name  string `json:"rfilename"`
	GitID string `json:"blobId"`
	LFS   struct {
		SHA256 string `json:"sha256"`
	} `json:"lfs"`
}

// blob returns the file's checksum, which is also its name in the cache, or "" if a mirror has left it out.
func (f file) blob() string { return blobID.FindString(cmp.Or(f.LFS.SHA256, f.GitID)) }

// Download brings the revision's tokenizer files into the cache, unless they are there, and returns their directory.
// If it fails, what the cache held before is still usable.
func (r Repo) Download(ctx context.Context) (dir string, err error) {
	c, err := newClient()
	if err != nil {
		return "", err
	}
	defer c.http.CloseIdleConnections()
	ctx, cancel := context.WithTimeoutCause(ctx, downloadTimeout, fmt.Errorf("the download took over %v", downloadTimeout))
	defer cancel()
	list, err := c.list(ctx, r)
	if err != nil {
		return "", err
	}

	dir, blobDir := filepath.Join(r.dir(), "snapshots", list.Commit), filepath.Join(r.dir(), "blobs")
	missing := slices.DeleteFunc(list.Files, func(f file) bool { return exists(filepath.Join(dir, f.Name)) })
	blobs := make([]string, len(missing))
	for i, f := range missing {
		if blobs[i] = f.blob(); blobs[i] != "" && exists(filepath.Join(blobDir, blobs[i])) {
			continue
		}
		if blobs[i], err = c.fetch(ctx, "/"+r.name+"/resolve/"+list.Commit+"/"+f.Name, blobDir, f.blob()); err != nil {
			return "", fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	for i, f := range missing {
		if err := link(filepath.Join(blobDir, blobs[i]), filepath.Join(dir, f.Name)); err != nil {
			return "", err
		}
	}
	return dir, r.setRef(list.Commit)
}

func (c *client) list(ctx context.Context, r Repo) (listing, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("gave up after %v", listTimeout))
	defer cancel()
	resp, err := c.get(ctx, "/api/models/"+r.name+"/revision/"+url.PathEscape(cmp.Or(r.revision, "main"))+"?blobs=true")
	if err != nil {
		return listing{}, err
	}
	defer resp.Body.Close()
	return readListing(io.LimitReader(resp.Body, maxListBytes))
}

// readListing keeps the wanted files, with mainFile last: a snapshot that was interrupted must not pass for whole.
func readListing(body io.Reader) (listing, error) {
	var list listing
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return listing{}, fmt.Errorf("the hub's list of files cannot be read: %w; check HF_ENDPOINT", err)
	}
	list.Files = slices.DeleteFunc(list.Files, func(f file) bool { return !wantedFile.MatchString(f.Name) })
	at, last := slices.IndexFunc(list.Files, func(f file) bool { return f.Name == mainFile }), len(list.Files)-1
	switch {
	case !commitID.MatchString(list.Commit):
		return listing{}, errors.New("the hub's list of files names no commit; check HF_ENDPOINT")
	case at < 0:
		return listing{}, ErrNoTokenizer
	case len(list.Files) > maxFiles:
		return listing{}, fmt.Errorf("the repository has more than %d tokenizer and template files", maxFiles)
	}
	list.Files[at], list.Files[last] = list.Files[last], list.Files[at]
	return list, nil
}

// fetch stores one file in dir under its checksum, which must be want if that is given, and returns the checksum.
func (c *client) fetch(ctx context.Context, path, dir, want string) (blob string, err error) {
	resp, err := c.get(ctx, path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	tooLarge := fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	if resp.ContentLength > maxFileBytes {
		return "", tooLarge
	}
	err = writeWhole(dir, func(f *os.File) (string, error) {
		size, err := io.Copy(f, io.LimitReader(resp.Body, maxFileBytes+1))
		switch {
		case err != nil:
			return "", fmt.Errorf("the download broke off after %d bytes: %w", size, err)
		case size > maxFileBytes:
			return "", tooLarge
		}
		if blob, err = checksum(f, size, len(want) == 2*sha256.Size); err == nil && want != "" && blob != want {
			err = errors.New("its checksum is not the one that the hub lists; try again, or check HF_ENDPOINT")
		}
		return blob, err
	})
	return blob, err
}

// checksum names a file as Git does, or as Git LFS does.
func checksum(f io.ReaderAt, size int64, lfs bool) (string, error) {
	h := sha256.New()
	if !lfs {
		h = sha1.New()
		fmt.Fprintf(h, "blob %d\x00", size)
	}
	_, err := io.Copy(h, io.NewSectionReader(f, 0, size))
	return hex.EncodeToString(h.Sum(nil)), err
}
