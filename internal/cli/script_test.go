package cli_test

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/inferrail/inferrail/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"inferrail": func() { os.Exit(cli.Main()) }})
}

// Scripts find the repository's own files under $REPO.
func TestCommands(t *testing.T) {
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", dir+"/../..")
			return nil
		},
	})
}
