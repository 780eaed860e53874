package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAStoreURLIsCheckedWithoutBeingRepeated(t *testing.T) {
	for url, words := range map[string]string{
		"redis://valkey":                         "",
		"rediss://gateway@valkey.example:6380/2": "",
		"redis://[::1]:6379/":                    "",
		"redis://:do-not-print@valkey":           "holds a password",
		"redis://user:do-not-print%zz@valkey":    "not the URL",
		"redis://valkey?password=do-not-print":   "query",
		"redis://user:1/do-not-print@valkey":     "database's number",
		"valkey:6379":                            "not the URL",
		"http://valkey":                          "not the URL",
		"redis://":                               "no host",
		"redis://a,b:6379":                       "more than one",
		"redis://valkey:65536":                   "impossible port",
	} {
		_, _, err := loadText(t, fmt.Sprintf("replicas: [{url: 'http://a:1'}]\ncluster: {redis_url: %q}", url), Overrides{})
		if got := fmt.Sprint(err); (err == nil) != (words == "") || !strings.Contains(got, words) || strings.Contains(got, "do-not-print") {
			t.Errorf("%s: got %v, want %q", url, err, words)
		}
	}
}

func TestAClustersNameCannotReachIntoAnothersKeys(t *testing.T) {
	_, _, err := loadText(t, "replicas: [{url: 'http://a:1'}]\ncluster: {name: 'a}:beats'}", Overrides{})
	if !strings.Contains(fmt.Sprint(err), "cluster.name") {
		t.Errorf("got %v", err)
	}
}
