package admin

import (
	"net/http"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// replicaStatus is an entry of /admin/replicas. Its names are public; docs/operations.md gives their meaning.
type replicaStatus struct {
	ID             string      `json:"id"`
	URL            string      `json:"url"`
	Address        string      `json:"address,omitzero"`
	Role           string      `json:"role"`
	Models         []string    `json:"models"`
	Ranks          int         `json:"ranks"`
	State          fleet.State `json:"state"`
	Healthy        bool        `json:"healthy"`
	Leaving        bool        `json:"leaving,omitzero"`
	EjectedForSecs float64     `json:"ejected_for_secs,omitzero"`
	SlowStart      bool        `json:"slow_start,omitzero"`
	InFlight       int         `json:"in_flight"`
	Waiting        int         `json:"waiting"`
	QueuedSecs     float64     `json:"queued_secs"`
	Load           *loadReport `json:"load"`
}

type loadReport struct {
	AgeSecs float64 `json:"age_secs"`
	Fresh   bool    `json:"fresh"`
	Running int     `json:"running"`
	Waiting int     `json:"waiting"`
	Outside int     `json:"outside"`
	KVUsage float64 `json:"kv_usage"`
}

type replicaList struct {
	Replicas []replicaStatus `json:"replicas"`
}

func (a *Admin) listReplicas() (list replicaList) {
	for _, m := range a.Roster.Members() {
		list.Replicas = append(list.Replicas, a.status(m))
	}
	return list
}

func (a *Admin) status(m *roster.Member) replicaStatus {
	s := a.Dispatcher.Status(m.Replica)
	out := replicaStatus{
		ID: m.Config.ID, URL: m.Config.URL, Address: m.Config.Address, Role: config.RoleOf(m.Config.Role).String(),
		Models: m.Entry.Serves(), Ranks: len(s.Holdings),
		State: s.State, Healthy: s.Up, Leaving: m.Leaving(), EjectedForSecs: secs(s.EjectedFor), SlowStart: s.Share < 1,
		InFlight: s.InFlight, Waiting: s.Waiting, QueuedSecs: secs(s.Queued),
	}
	if len(s.Reports) > 0 {
		out.Load = &loadReport{AgeSecs: secs(s.Reports[0].Age), Fresh: s.Reports[0].Fresh}
	}
	for _, r := range s.Reports {
		l := out.Load
		l.Running, l.Waiting, l.Outside = l.Running+r.Running, l.Waiting+r.Waiting, l.Outside+r.Outside
		l.KVUsage += r.KVUsage / float64(len(s.Reports))
	}
	return out
}

// cordon serves {id}/cordon and {id}/uncordon. An id may hold slashes.
func (a *Admin) cordon(w http.ResponseWriter, r *http.Request) {
	rest := strings.TrimPrefix(r.URL.Path, replicasPath+"/")
	id, on := strings.CutSuffix(rest, "/cordon")
	if !on {
		var off bool
		if id, off = strings.CutSuffix(rest, "/uncordon"); !off {
			a.noRoute(w, r)
			return
		}
	}
	if !gateway.Allow(w, r, http.MethodPost) {
		return
	}
	for _, m := range slices.Backward(a.Roster.Members()) { // one that is being replaced has the same id
		if m.Config.ID != id {
			continue
		}
		if a.Dispatcher.Cordon(m.Replica, on); on {
			m.Log.Info("replica cordoned: it finishes its requests and gets no new ones")
		} else {
			m.Log.Info("replica uncordoned")
		}
		writeJSON(w, a.status(m))
		return
	}
	gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "There is no replica `%.200s`. GET %s lists them.", id, replicasPath))
}
