package rig_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/inferrail/inferrail/tests/rig"
)

// witness notes a failure in place of its test.
type witness struct {
	rig.TB
	failed bool
}

func (w *witness) Errorf(string, ...any) { w.failed = true }
func (w *witness) Fatalf(string, ...any) { w.failed = true }

// The suites pass whether or not these work, so only this test shows that they can fail.
func TestEveryCheckCanFail(t *testing.T) {
	refusal := rig.Response{
		Status: 404, Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"error":{"message":"no route","type":"x","code":404}}`,
	}
	for name, check := range map[string]func(rig.TB){
		"Must":            func(t rig.TB) { rig.Must(t, errors.ErrUnsupported) },
		"Equal":           func(t rig.TB) { rig.Equal(t, "", 1, 2) },
		"Eventually":      func(t rig.TB) { rig.Eventually(t, "", func() bool { return false }) },
		"Await":           func(t rig.TB) { rig.Await(t, "", func() int { return 1 }, func(n int) bool { return n == 2 }) },
		"Into":            func(t rig.TB) { refusal.Into(t, new(any)) },
		"Refused, status": func(t rig.TB) { rig.Refused(t, refusal, 400, "no route") },
		"Refused, words":  func(t rig.TB) { rig.Refused(t, refusal, 404, "no model") },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &witness{TB: t}
			if check(w); !w.failed {
				t.Errorf("%s passed", name)
			}
		})
	}
}

func TestAnAnswerThatBreaksOffHasNoStatus(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9")
		fmt.Fprint(w, "half")
	}))
	defer server.Close()
	if r := rig.NewClient(t).Get(server.URL); r.Status != 0 || r.Body != "half" {
		t.Errorf("got %v", r)
	}
}
