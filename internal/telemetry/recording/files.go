package recording

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/config"
)

// nextFile returns the first of trace.jsonl, trace.2.jsonl and so on that holds nothing, and the size of the others.
// A run cannot add to another's file, because its clock and its key are its own. What is wrong with the folder is left
// for the opening of the file to say.
func nextFile(path string) (next string, earlierBytes int64) {
	if is, err := os.Stat(path); path == config.Stdout || err == nil && !is.Mode().IsRegular() {
		return path, 0
	}
	dir, first := filepath.Split(path)
	ext := filepath.Ext(first)
	stem := strings.TrimSuffix(first, ext)
	name := func(run int) string {
		if run == 1 {
			return first
		}
		return stem + "." + strconv.Itoa(run) + ext
	}
	size := func(name string) int64 {
		if is, err := os.Stat(dir + name); err == nil {
			return is.Size()
		}
		return 0
	}

	earlierBytes = size(first)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, e := range entries {
		run, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(e.Name(), stem+"."), ext))
		if run > 1 && e.Name() == name(run) {
			earlierBytes += size(e.Name())
		}
	}
	run := 1
	for size(name(run)) > 0 {
		run++
	}
	return dir + name(run), earlierBytes
}
