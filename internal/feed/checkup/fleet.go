package checkup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

// A member is one engine's offer of a model.
type member struct {
	*exam
	card probe.Card
}

// compare returns what is wrong between the usable engines, model by model.
func compare(exams []*exam, cfg *config.Config) (warnings, errors []string) {
	var names []string
	pools := map[string][]member{}
	for _, e := range exams {
		if !e.usable() {
			continue
		}
		for _, card := range e.served {
			if pools[card.ID] == nil {
				names = append(names, card.ID)
			}
			pools[card.ID] = append(pools[card.ID], member{e, card})
		}
	}
	// A model's aliases would repeat each of its warnings.
	said := map[string]bool{}
	for _, name := range names {
		if problem, fatal := judgeRoles(pools[name]); fatal {
			errors = append(errors, pools[name][0].quote(name)+" cannot be split: "+problem)
		} else if problem != "" {
			warnings = append(warnings, pools[name][0].quote(name)+" cannot be split: "+problem)
		}
		for _, problem := range differences(pools[name]) {
			if !said[problem] {
				said[problem] = true
				warnings = append(warnings, pools[name][0].quote(name)+" "+problem)
			}
		}
	}
	// An engine that cannot be used may be the one that serves a missing model.
	if !slices.ContainsFunc(exams, func(e *exam) bool { return !e.usable() }) {
		for _, m := range cfg.Models {
			if pools[m.Name] == nil {
				warnings = append(warnings, fmt.Sprintf("no engine serves the model %q: correct its name, or start an "+
					"engine with that --served-model-name", m.Name))
			}
		}
	}
	return warnings, errors
}

// differences returns the ways in which the engines of one model differ, each to follow the model's name.
func differences(pool []member) (problems []string) {
	differs := func(what, advice string, describe func(member) string) bool {
		groups := split(pool, describe)
		if groups != "" {
			problems = append(problems, fmt.Sprintf("has %s (%s), %s", what, groups, advice))
		}
		return groups != ""
	}
	tokens := func(n int) string {
		if n == 0 {
			return ""
		}
		return Counted(n, "token")
	}
	flag := pool[0].pick
	mixed := differs("two kinds of engine", "which render some chats differently, so one tokenizer cannot follow both: "+
		"give each kind its own --served-model-name", func(m member) string {
		return map[string]string{probe.VLLM: "vLLM", probe.SGLang: "SGLang"}[m.kind]
	})
	if mixed {
		flag = new(exam).pick
	}
	otherWeights := differs("different weights", "so unless those are copies, its answers depend on the route: give each "+
		"its own name with --served-model-name, or for an adapter "+flag("--lora-modules", "--lora-paths"), func(m member) string {
		weights := m.about.weights
		if m.card.Parent != "" || m.card.Root != m.subject.Root {
			weights = m.card.Root
		}
		if weights == "" {
			return ""
		}
		return m.quote(weights)
	})
	differs("different block sizes", "so hits on the larger blocks are coarser than on the rest: give its engines one "+
		flag("--block-size", "--page-size"), func(m member) string { return tokens(m.load.BlockSize) })
	differs("different context lengths", "so a long prompt fails on some engines only: give its engines one "+
		flag("--max-model-len", "--context-length"), func(m member) string { return tokens(m.card.MaxModelLen) })
	if !mixed && !otherWeights {
		var renderings [][]uint32
		differs("different prompts for one chat", "so its answers depend on the route: give its engines one --chat-template and "+
			"--default-chat-template-kwargs", func(m member) string {
			if m.sampleTokens == nil || m.card.ID != m.subject.ID {
				return ""
			}
			i := slices.IndexFunc(renderings, func(r []uint32) bool { return slices.Equal(r, m.sampleTokens) })
			if i < 0 {
				i, renderings = len(renderings), append(renderings, m.sampleTokens)
			}
			return fmt.Sprintf("form %d with %s", i+1, tokens(len(m.sampleTokens)))
		})
	}
	return problems
}

// split groups a pool by a description, leaving out members that have none. It returns "" if there is only one group.
func split(pool []member, describe func(member) string) string {
	var g groups
	for _, m := range pool {
		if value := describe(m); value != "" {
			g.add(value, m.replica.ID)
		}
	}
	if len(g.order) < 2 {
		return ""
	}
	var parts []string
	for _, value := range g.order[:min(len(g.order), maxListed)] {
		parts = append(parts, value+" on "+list(g.ids[value]))
	}
	if more := len(g.order) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

// groups holds engines' ids by something that they share, in the order of first appearance.
type groups struct {
	order []string
	ids   map[string][]string
}

func (g *groups) add(value, id string) {
	if g.ids == nil {
		g.ids = map[string][]string{}
	}
	if g.ids[value] == nil {
		g.order = append(g.order, value)
	}
	g.ids[value] = append(g.ids[value], id)
}
