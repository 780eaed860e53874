package kube

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
)

func TestMain(m *testing.M) {
	// No test may find the cluster that it happens to run in.
	for _, err := range []error{os.Unsetenv("KUBERNETES_SERVICE_HOST"), flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")} {
		if err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

func group(port string) config.KubernetesGroup {
	return config.KubernetesGroup{Name: "g", Namespace: "ns", Service: "vllm", Port: port, Scheme: "http"}
}

func decoded(text string) (all []*endpointSlice, err error) {
	err = json.Unmarshal([]byte("["+text+"]"), &all)
	return slices.DeleteFunc(all, func(s *endpointSlice) bool { return s == nil }), err
}

func slice(family, ports string, endpoints ...string) string {
	return fmt.Sprintf(`{"addressType":%q,"ports":[%s],"endpoints":[%s]}`, family, ports, strings.Join(endpoints, ","))
}

func pod(name, address, conditions string) string {
	return fmt.Sprintf(`{"addresses":[%q],"conditions":{%s},"targetRef":{"name":%q}}`, address, conditions, name)
}

const (
	http8000 = `{"name":"http","port":8000}`
	twoPorts = http8000 + `,{"name":"events","port":5557}`
)

var a, b = pod("a", "10.0.0.1", ""), pod("b", "10.0.0.2", `"ready":true`)

var setCases = map[string]struct {
	port, slices, pods, fault string
	doubtful                  bool
}{
	"the only port":  {slices: slice("IPv4", http8000+`,{"protocol":"UDP","port":53}`, b, a), pods: "g/a 10.0.0.1:8000, g/b 10.0.0.2:8000"},
	"port by name":   {port: "events", slices: slice("IPv4", twoPorts, a), pods: "g/a 10.0.0.1:5557"},
	"port by number": {port: "8000", slices: slice("IPv4", twoPorts, a), pods: "g/a 10.0.0.1:8000"},
	"headless":       {port: "9", slices: slice("IPv4", "", a), pods: "g/a 10.0.0.1:9"},
	"a name for two numbers": {
		port: "http", slices: slice("IPv4", http8000, a) + "," + slice("IPv4", `{"name":"http","port":30000}`, b),
		pods: "g/a 10.0.0.1:8000, g/b 10.0.0.2:30000",
	},
	"scaled to zero": {port: "http", slices: slice("IPv4", "")},
	"conditions": {
		slices: slice("IPv4", http8000, pod("a", "10.0.0.1", `"ready":false`), pod("b", "10.0.0.2", `"ready":true,"terminating":true`)),
		pods:   "g/a 10.0.0.1:8000 (not ready)",
	},
	"in two slices": {
		slices: slice("IPv4", http8000, a, b) + "," + slice("IPv4", http8000, pod("a", "10.0.0.1", `"ready":false`), pod("b", "10.0.0.2", `"terminating":true`)),
		pods:   "g/a 10.0.0.1:8000",
	},
	"the address of a terminating pod": {
		slices: slice("IPv4", http8000, pod("a", "10.0.0.2", `"terminating":true`), b), pods: "g/b 10.0.0.2:8000",
	},
	"dual stack": {slices: slice("IPv6", http8000, pod("a", "fd00::1", "")) + "," + slice("IPv4", http8000, a), pods: "g/a 10.0.0.1:8000"},
	"IPv6 pods":  {slices: slice("IPv6", http8000, pod("a", "fd00::1", "")) + "," + slice("IPv4", ""), pods: "g/a [fd00::1]:8000"},
	"no pod's name": {
		slices: slice("IPv4", http8000, `{"addresses":["10.0.0.1"]}`, pod("x\r\nSet-Cookie: y", "10.0.0.2", "")),
		pods:   "g-10.0.0.1-8000 10.0.0.1:8000, g-10.0.0.2-8000 10.0.0.2:8000",
	},

	"unknown Service": {fault: "the Service vllm in the namespace ns is unknown"},
	"host names":      {slices: slice("FQDN", http8000, pod("a", "a.example", "")), fault: "use discovery.dns"},
	"which port":      {slices: slice("IPv4", twoPorts, a), fault: "several ports: set the group's port to the name or the number of one of these: events 5557, http 8000", doubtful: true},
	"no port at all":  {slices: slice("IPv4", "", a), fault: "lists no TCP port", doubtful: true},
	"unknown name":    {port: "web", slices: slice("IPv4", http8000, a), fault: "vllm in the namespace ns has no port web", doubtful: true},
	"unknown number":  {port: "80", slices: slice("IPv4", http8000, a), fault: "no port 80: set the group's port to the name or the number of one that its pods have: http 8000", doubtful: true},
	"a port that some lack": {
		port: "events", slices: slice("IPv4", twoPorts, a) + "," + slice("IPv4", http8000, b),
		pods: "g/a 10.0.0.1:5557", fault: "a part of the Service vllm in the namespace ns has no port events",
	},
}

func TestWhatSlicesStandFor(t *testing.T) {
	t.Parallel()
	for name, c := range setCases {
		all, err := decoded(c.slices)
		if err != nil {
			t.Fatal(name, err)
		}
		set := setOf(group(c.port), all)
		if got := describe(set); got != c.pods || set.Doubtful != c.doubtful || (set.Fault == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(set.Fault), c.fault) {
			t.Errorf("%s: got %q with the fault %v, doubtful %t", name, got, set.Fault, set.Doubtful)
		}
	}
}

func describe(set Set) string {
	var pods []string
	for _, p := range set.Pods {
		if pods = append(pods, p.ID+" "+p.Address); !p.Ready {
			pods[len(pods)-1] += " (not ready)"
		}
	}
	return strings.Join(pods, ", ")
}

func TestAPodHasItsGroupsSettingsAndOverTLSItsServicesName(t *testing.T) {
	t.Parallel()
	g := group("")
	g.Scheme, g.Role, g.BootstrapPort, g.APIKey, g.KVEvents.Endpoint = "https", "prefill", 8998, "key", "tcp://*:5557"
	all, _ := decoded(slice("IPv4", http8000, a))
	want := config.Replica{
		ID: "g/a", URL: "https://vllm.ns.svc:8000", Address: "10.0.0.1:8000",
		ReplicaSettings: config.ReplicaSettings{Role: "prefill", BootstrapPort: 8998, APIKey: "key", KVEvents: g.KVEvents},
	}
	if got := setOf(g, all).Pods[0].Replica; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAServiceOverTheLimitChangesNothing(t *testing.T) {
	t.Parallel()
	var pods []string
	for i := range config.MaxGroupSize + 1 {
		pods = append(pods, pod(fmt.Sprint(i), fmt.Sprintf("10.0.%d.%d", i/256, i%256), ""))
	}
	all, _ := decoded(slice("IPv4", http8000, pods...))
	if set := setOf(group(""), all); !set.Doubtful || len(set.Pods) > 0 || !strings.Contains(fmt.Sprint(set.Fault), "4097 endpoints, over the limit of 4096") {
		t.Errorf("got %d pods, and %v", len(set.Pods), set.Fault)
	}
	if all[0].Endpoints = all[0].Endpoints[1:]; len(setOf(group(""), all).Pods) != config.MaxGroupSize {
		t.Error("a Service at the limit is refused")
	}
}

func TestEveryGatewayFindsTheSameSetHoweverItIsSliced(t *testing.T) {
	t.Parallel()
	anyPod := rapid.Custom(func(t *rapid.T) string {
		return pod(rapid.SampledFrom([]string{"", "a", "b", "c", "d"}).Draw(t, "name"), fmt.Sprint("10.0.0.", rapid.IntRange(1, 5).Draw(t, "host")),
			rapid.SampledFrom([]string{"", `"ready":false`, `"terminating":true`}).Draw(t, "conditions"))
	})
	rapid.Check(t, func(t *rapid.T) {
		pods := rapid.SliceOfN(anyPod, 0, 10).Draw(t, "pods")
		whole, _ := decoded(slice("IPv4", http8000, pods...))
		pods = rapid.Permutation(pods).Draw(t, "order")
		cut := rapid.IntRange(0, len(pods)).Draw(t, "cut")
		overlap := rapid.IntRange(0, cut).Draw(t, "overlap")
		parts, _ := decoded(slice("IPv4", http8000, pods[:cut]...) + "," + slice("IPv4", http8000, pods[overlap:]...))
		one, other := setOf(group(""), whole), setOf(group(""), parts)
		if !reflect.DeepEqual(one, other) {
			t.Fatalf("one finds %s, and the other %s", describe(one), describe(other))
		}
		if err := unsound(one); err != nil {
			t.Fatal(err)
		}
	})
}

// unsound returns how a set breaks what the roster relies on.
func unsound(set Set) error {
	seen := map[string]bool{}
	for _, p := range set.Pods {
		if seen[p.ID] || seen[p.Address] || strings.ContainsFunc(p.ID, func(c rune) bool { return c <= ' ' || c > '~' }) {
			return fmt.Errorf("%q at %s is there twice, or cannot go in a header", p.ID, p.Address)
		}
		if _, err := config.NormalizeURL(p.URL); err != nil {
			return err
		}
		seen[p.ID], seen[p.Address] = true, true
	}
	return nil
}

func FuzzSlices(f *testing.F) {
	for _, c := range setCases {
		f.Add(c.slices, c.port == "")
	}
	f.Fuzz(func(t *testing.T, text string, onlyPort bool) {
		all, _ := decoded(text)
		g := group("http")
		if onlyPort {
			g.Port = ""
		}
		if err := unsound(setOf(g, all)); err != nil {
			t.Fatal(err)
		}
	})
}
