package admin

import (
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// configStatus is the body of /admin/config and /admin/reload. Its names are public; docs/control.md gives their meaning.
type configStatus struct {
	Result     string         `json:"result,omitzero"`
	Warnings   []string       `json:"warnings,omitempty"`
	Generation uint64         `json:"generation"`
	Config     jsontext.Value `json:"config"`
}

func (a *Admin) configStatus() configStatus {
	c := *a.Config.Load()
	if u, err := url.Parse(c.Observability.OTLPEndpoint); err == nil && u.User != nil {
		u.User = url.User("redacted") // the name alone may be a token
		c.Observability.OTLPEndpoint = u.String()
	}
	return configStatus{Generation: c.Generation, Config: c.AppendJSON(nil)}
}

func (a *Admin) serveConfig(w http.ResponseWriter, r *http.Request) {
	if !gateway.Allow(w, r, http.MethodGet, http.MethodHead, http.MethodPatch) {
		return
	} else if r.Method != http.MethodPatch {
		writeJSON(w, a.configStatus())
		return
	}
	switch patch, err := io.ReadAll(io.LimitReader(r.Body, config.MaxPatchBytes+1)); {
	case err != nil:
		gateway.Refuse(w, openai.Errorf(http.StatusBadRequest, "The patch could not be read: %v.", err))
	case len(patch) > config.MaxPatchBytes:
		gateway.Refuse(w, openai.Errorf(http.StatusBadRequest, "The patch is over the limit of %d KiB.", config.MaxPatchBytes>>10))
	default:
		changed, warnings, err := a.Patch(patch)
		a.reportChange(w, changed, warnings, err)
	}
}

func (a *Admin) reload(w http.ResponseWriter, r *http.Request) {
	if gateway.Allow(w, r, http.MethodPost) {
		changed, warnings, err := a.Reload()
		a.reportChange(w, changed, warnings, err)
	}
}

func (a *Admin) reportChange(w http.ResponseWriter, changed bool, warnings []string, err error) {
	if err != nil {
		gateway.Refuse(w, openai.Errorf(http.StatusBadRequest, "The running config stays: %v", err))
		return
	}
	status := a.configStatus()
	if status.Result, status.Warnings = "unchanged", warnings; changed {
		status.Result = "applied"
	}
	writeJSON(w, status)
}
