package jinja

// filterNamed returns a filter, or nil if Jinja2 has none of that name.
func filterNamed(name string) builtin {
	switch name {
	case "default", "d":
		return filterDefault
	case "length", "count":
		return func(s *state, v Value, a args) Value {
			a.none()
			return integer(s.length(v))
		}
	case "attr":
		return filterAttr
	case "tojson":
		return filterToJSON
	case "abs":
		return filterAbs
	case "int":
		return filterInt
	case "float":
		return filterFloat
	case "round":
		return filterRound
	case "filesizeformat":
		return filterFileSize
	case "pprint":
		return filterPrettyPrint
	case "urlencode":
		return filterURLEncode
	case "random", "striptags", "urlize", "wordwrap", "xmlattr":
		return declined("the filter " + name)
	}
	if f := textFilter(name); f != nil {
		return f
	}
	return sequenceFilter(name)
}

func filterDefault(_ *state, v Value, a args) Value {
	p := a.bind(0, "default_value", "boolean")
	if v.kind == kindUndefined || p[1].Truth() && !v.Truth() {
		return p[0].or(String(""))
	}
	return v
}

func filterAttr(s *state, v Value, a args) Value {
	if found, ok := s.ownAttribute(v, a.bind(1, "name")[0].mustString()); ok && found.kind != kindUndefined {
		return found
	}
	return undefined("an attribute")
}
