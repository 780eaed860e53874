package checkup_test

import (
	"net/http"
	"testing"

	"github.com/inferrail/inferrail/internal/feed/kube/kubetest"
)

func TestAKubernetesGroupsReadyPodsAreExaminedAndItsFaultsNamed(t *testing.T) {
	engine, api := newEngine(t, vllm()), kubetest.New(t)
	engine.Start()
	const groups = `discovery:
  kubernetes:
  - {name: pool, service: vllm, kubeconfig: %[1]q}
  - {name: typo, service: vlm, kubeconfig: %[1]q}
  - {name: web, service: vllm, port: web, kubeconfig: %[1]q}
`
	out, _ := examine(t, load(t, groups, api.Kubeconfig))
	want(t, out, "warning: the Kubernetes group pool gives no engine: the Service vllm has no ready pod")

	api.Set(kubetest.Pod{Name: "a", Address: engine.Listener.Addr().String()}, kubetest.Pod{Name: "b", Address: "127.0.0.1:1", NotReady: true})
	out, err := examine(t, load(t, groups, api.Kubeconfig))
	if err != nil {
		t.Error(err)
	}
	want(t, out, "pool/a ("+engine.URL+"): usable", "!group pool",
		"group typo gives no engine: the Service vlm in the namespace inference is unknown", "has no port web", "1 of 1 engine can be used")

	api.Refuse(0, http.StatusForbidden)
	out, _ = examine(t, load(t, groups, api.Kubeconfig))
	want(t, out, "warning: the Kubernetes group pool needs a fix: RBAC is missing", "cannot watch", "1 of 1 engine can be used")
}
