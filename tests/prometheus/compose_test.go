// Package prometheus_test checks the compose stack's files. The Python tests beside it run what they describe.
package prometheus_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/inferrail/inferrail/internal/config"
)

const folder = "../../deploy/compose"

func read(t *testing.T, name string) []byte {
	text, err := os.ReadFile(filepath.Join(folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestStackIsPublishedOnLocalhostAndMountsWhatExists(t *testing.T) {
	var compose struct {
		Services map[string]struct{ Ports, Volumes []string }
	}
	if err := yaml.Unmarshal(read(t, "compose.yaml"), &compose); err != nil || len(compose.Services["gateway"].Ports) == 0 {
		t.Fatalf("got %+v, %v", compose, err)
	}
	for name, service := range compose.Services {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s to the network", name, port)
			}
		}
		for _, volume := range service.Volumes {
			source, _, _ := strings.Cut(volume, ":")
			if _, err := os.Stat(filepath.Join(folder, source)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestStackConfigLoadsWithoutWarnings(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("0123456789abcdef0123456789abcdef"), 0o600); err != nil {
		t.Fatal(err)
	}
	text := bytes.ReplaceAll(read(t, "inferrail.yaml"), []byte("/run/secrets/admin_token"), []byte(token))
	if _, warnings, err := config.Parse("inferrail.yaml", text, config.Overrides{}); err != nil || len(warnings) > 0 {
		t.Errorf("got %q, %v", warnings, err)
	}
}
