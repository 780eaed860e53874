package admin

// modelStatus is an entry of /admin/models. Its names are public; docs/tokenizers.md gives their meaning.
type modelStatus struct {
	Name      string         `json:"name"`
	Policies  map[string]int `json:"policies"`
	Shadows   []string       `json:"shadows"`
	Keys      string         `json:"keys"`
	Demoted   []string       `json:"demoted,omitempty"`
	Checked   uint64         `json:"checked"`
	Disagreed uint64         `json:"disagreed"`
}

type modelList struct {
	Models []modelStatus `json:"models"`
}

func (a *Admin) listModels() (list modelList) {
	for _, m := range a.Intake.Catalog.Models() {
		s := m.Keyer.Standing()
		status := modelStatus{Name: m.Name, Policies: map[string]int{}, Shadows: m.Shadows, Keys: "content", Demoted: s.Demoted, Checked: s.Checked, Disagreed: s.Disagreed}
		for _, share := range m.Shares {
			status.Policies[share.Policy()] = share.Percent
		}
		if s.Tokens {
			status.Keys = "tokens"
		}
		list.Models = append(list.Models, status)
	}
	return list
}
