package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const maxKeyFileBytes = 16 << 10

// readKeyFile returns the key in --api-key-file, or "" for the empty path. Its errors leave out the file's name, since a
// common mistake is to give the key in its place.
func readKeyFile(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	f, err := os.Open(path)
	var data []byte
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxKeyFileBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read --api-key-file (%w): name a file that holds the key", failure.Err)
	}
	key := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if key == "" || len(data) > maxKeyFileBytes || strings.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return "", fmt.Errorf("--api-key-file must hold the key alone, as one word of ASCII text of at most %d KiB", maxKeyFileBytes>>10)
	}
	return key, nil
}

// refuseOverwrite keeps --out from naming a file that the command reads.
func refuseOverwrite(out string, inputs ...string) error {
	target, err := os.Stat(out)
	if err != nil {
		return nil // nothing is there to lose
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, target) {
			return usagef("--out would overwrite %s, which this command reads", input)
		}
	}
	return nil
}

// checkOutFile finds out before a long job whether its result can be written. The empty path passes.
func checkOutFile(path string) error {
	info, err := os.Lstat(path)
	switch {
	case path == "":
		return nil
	case err == nil && info.IsDir():
		return usagef("--out names a file, and %s is a folder", path)
	case err == nil && !info.Mode().IsRegular():
		return nil
	}
	f, err := createBeside(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// writeOutFile replaces a file whole or not at all. A link, a pipe or a device is written through.
func writeOutFile(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.Create(path)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	f, err := createBeside(path)
	if err != nil {
		return err
	}
	if err = errors.Join(write(f), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

func createBeside(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	f, err := os.OpenFile(fmt.Sprintf("%s.%d.tmp", path, os.Getpid()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot write %s: %w", path, cause.Err)
	}
	return f, err
}
