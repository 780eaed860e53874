package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Overrides is what the command line says. An empty field leaves the file's value alone.
type Overrides struct {
	// URLs add replicas after the file's.
	URLs []string
	// Policy and Tokenizer replace the defaults, not what a model's own entry names.
	Listen, AdminListen, Policy, Tokenizer string
}

// Load reads the config file at path, or starts from Default when path is "", applies o, and validates the result.
//
// The error lists every problem. It wraps a *FlagError for each mistake in o, and a *FileError for those in the
// file. Warnings are returned with or without an error, one line each.
func Load(path string, o Overrides) (cfg *Config, warnings []string, err error) {
	var data []byte
	if path != "" {
		if data, err = Read(path); err != nil {
			return nil, nil, err
		}
	}
	return Parse(path, data, o)
}

// Read returns a config file's text, or a *FileError.
func Read(path string) ([]byte, error) {
	data, err := readFile(path, maxFileBytes)
	if err != nil {
		return nil, &FileError{Problems: []Problem{{
			File: path,
			Text: fmt.Sprintf("cannot read the config (%v): check that --config names the right YAML file", err),
		}}}
	}
	return data, nil
}

// Parse is Load for a text that has been read from path.
func Parse(path string, data []byte, o Overrides) (cfg *Config, warnings []string, err error) {
	return new(Config).Reparse(path, data, o)
}

// Reparse is Parse for the successor of c. The keys and certificates that c has already are not judged again.
func (c *Config) Reparse(path string, data []byte, o Overrides) (cfg *Config, warnings []string, err error) {
	r, dir := newReport(path), ""
	if r.files.running = c.files; path != "" {
		if dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
			return nil, nil, fmt.Errorf("the config's folder: %w", err)
		}
	}
	if cfg = build(r, data, o); cfg != nil {
		r.textIsSound = len(r.problems) == 0 && len(r.flagErrors) == 0
		readFiles(r, cfg, dir)
	}
	if warnings, err = r.result(); err != nil {
		return nil, warnings, err
	}
	return cfg, warnings, nil
}

// build is the part of Load that touches no file. It returns nil when the text is too broken to go on.
func build(r *report, data []byte, o Overrides) *Config {
	root, ok := parseYAML(r, data)
	if !ok {
		return nil
	}
	return fromNode(r, root, o)
}

func fromNode(r *report, root *yaml.Node, o Overrides) *Config {
	cfg := Default()
	if root != nil {
		if root.Kind != yaml.MappingNode {
			r.failAtf(root.Line, "", "a config is made of sections such as \"replicas:\", but this file is %s", describe(root))
			return nil
		}
		decodeSection(r, root, reflect.ValueOf(cfg).Elem(), "")
	}
	override(r, cfg, o)
	validate(r, cfg)
	if len(cfg.Replicas) == 0 && len(cfg.Discovery.DNS) == 0 && len(cfg.Discovery.Kubernetes) == 0 {
		reportNoReplica(r)
	}
	return cfg
}

func override(r *report, c *Config, o Overrides) {
	set := func(flag, path string, target *string, value string) {
		if value != "" {
			*target, r.flags[path] = value, flag
			delete(r.failed, path)
		}
	}
	set("--listen", "server.listen", &c.Server.Listen, o.Listen)
	set("--admin-listen", "server.admin_listen", &c.Server.AdminListen, o.AdminListen)
	set("--policy", "routing.default_policy", &c.Routing.DefaultPolicy, o.Policy)
	set("--tokenizer", "tokenizer.default", &c.Tokenizer.Default, o.Tokenizer)
	if o.Policy != "" && len(c.Routing.Split) > 0 {
		r.warnf("routing.split", "this split wins over --policy: remove it for the flag to apply")
	}
	for i, m := range c.Models {
		if o.Policy != "" && m.Policy != "" && m.Policy != o.Policy {
			r.warnf(item("models", i)+".policy", "this model keeps its own policy: remove the key for --policy to apply")
		}
		if o.Tokenizer != "" && m.Tokenizer != "" && m.Tokenizer != o.Tokenizer {
			r.warnf(item("models", i)+".tokenizer", "this model keeps its own tokenizer: remove the key for --tokenizer to apply")
		}
	}
	for i, raw := range o.URLs {
		path := item("replicas", len(c.Replicas)) + ".url"
		r.flags[path] = fmt.Sprintf("engine URL %d", i+1)
		c.Replicas = append(c.Replicas, Replica{URL: raw})
		if ext := filepath.Ext(raw); (ext == ".yaml" || ext == ".yml") && !strings.Contains(raw, "://") {
			r.failf(path, "%s looks like a config file: put --config before it", quote(raw))
		}
	}
}

func reportNoReplica(r *report) {
	if r.file != "" {
		r.failf("replicas", "no engine is listed: add \"replicas: [{url: http://host:8000}]\", or give URLs on the command line")
		return
	}
	r.flagErrors = append(r.flagErrors, &FlagError{
		Flag: "no engine",
		Text: "give each engine's URL, as in 'inferrail serve http://localhost:8000', or a file with --config",
	})
}
