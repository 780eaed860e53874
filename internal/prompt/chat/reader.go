package chat

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// keptBytes is the largest buffer that is worth pooling.
const keptBytes = 4 << 20

// reader turns the JSON of one request into Python values. It remembers its first fault, so that callers check once.
type reader struct {
	// text holds every string read, unescaped. The strings point into it, so none may be used after release.
	text   []byte
	dicts  jinja.Slab // like text, for the dicts of which a request has many
	values int
	err    error
	apart  int // see Prompt.Apart
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(size int) *reader {
	in, _ := readers.Get().(*reader)
	if size = min(size, keptBytes); cap(in.text) < size {
		in.text = make([]byte, 0, min(2*size, keptBytes))
	}
	return in
}

func (in *reader) release() {
	if cap(in.text) <= keptBytes {
		in.dicts.Reset()
		*in = reader{text: in.text[:0], dicts: in.dicts}
		readers.Put(in)
	}
}

func (in *reader) fail(class error, reason string) {
	if in.err == nil {
		in.err = fmt.Errorf("%w: %s", class, reason)
	}
}

// count accounts for one value, and reports whether there is reason to go on.
func (in *reader) count() bool {
	if in.values++; in.values > MaxValues && in.err == nil {
		in.fail(ErrUnsupported, fmt.Sprintf("it has more than %d values", MaxValues))
	}
	return in.err == nil
}

// str returns the text of a string, or "" for anything else.
func (in *reader) str(v jsonview.Value) string {
	start := len(in.text)
	in.text = v.AppendText(in.text)
	return in.since(start)
}

// since returns, as one string, all the text that was read after in.text had this length.
func (in *reader) since(mark int) string {
	return unsafe.String(unsafe.SliceData(in.text[mark:]), len(in.text)-mark)
}

// optionalText returns the text of a field that is a string, or "" if it is null or missing.
func (in *reader) optionalText(v jsonview.Value, field string) string {
	in.has(v, jsonview.String, field)
	return in.str(v)
}

// is reports whether v has this kind, and notes a fault if it has not.
func (in *reader) is(v jsonview.Value, kind jsonview.Kind, field string) bool {
	if v.Kind() != kind {
		in.fail(ErrInvalid, field+" must be "+[...]string{
			jsonview.Bool: "true or false", jsonview.String: "a string", jsonview.Array: "a list", jsonview.Object: "an object",
		}[kind])
	}
	return v.Kind() == kind
}

// has is like is for a field that may be null or missing.
func (in *reader) has(v jsonview.Value, kind jsonview.Kind, field string) bool {
	return isSet(v) && in.is(v, kind, field)
}

func isSet(v jsonview.Value) bool { return v.Kind() != jsonview.Missing && v.Kind() != jsonview.Null }

// isEmptyText is v.Is(""), without decoding a long text to find out.
func isEmptyText(v jsonview.Value) bool { return string(v.Raw()) == `""` }

// optional converts a field that has this kind or is None.
func (in *reader) optional(v jsonview.Value, kind jsonview.Kind, field string) jinja.Value {
	if !in.has(v, kind, field) {
		return jinja.None()
	}
	return in.value(v)
}

// flag reads a boolean field. Engines also take 1, "yes" and the like, which is not followed.
func (in *reader) flag(v jsonview.Value, field string, otherwise bool) bool {
	switch v.Kind() {
	case jsonview.Missing:
		return otherwise
	case jsonview.Number, jsonview.String:
		in.fail(ErrUnsupported, field+" is not true or false")
	default:
		in.is(v, jsonview.Bool, field)
	}
	return v.Bool()
}

// value is json.loads.
func (in *reader) value(v jsonview.Value) jinja.Value {
	if !in.count() {
		return jinja.None()
	}
	switch v.Kind() {
	case jsonview.String:
		return jinja.String(in.str(v))
	case jsonview.Bool:
		return jinja.Bool(v.Bool())
	case jsonview.Number:
		n, ok := jinja.Number(string(v.Raw()))
		if !ok {
			in.fail(ErrInvalid, "an integer has more digits than Python reads")
		}
		return n
	case jsonview.Array:
		return in.list(v, in.value)
	case jsonview.Object:
		d := in.dicts.NewDict(in.room(v))
		for key, member := range v.Members() {
			if in.err == nil {
				d.Set(in.str(key), in.value(member))
			}
		}
		return d.Value()
	default:
		return jinja.None()
	}
}

// room returns the space to make for the contents of v.
func (in *reader) room(v jsonview.Value) int { return max(0, min(v.Len(), MaxValues-in.values)) }

// list converts each item of an array.
func (in *reader) list(array jsonview.Value, convert func(jsonview.Value) jinja.Value) jinja.Value {
	items := make([]jinja.Value, 0, in.room(array))
	for item := range array.Items() {
		if in.err != nil {
			break
		}
		items = append(items, convert(item))
	}
	return jinja.List(items)
}

// copyField sets d[name] from the member of that name, if it is set.
func (in *reader) copyField(d *jinja.Dict, from jsonview.Value, name string, kind jsonview.Kind) {
	if v := from.Get(name); in.has(v, kind, name) {
		d.Set(name, in.value(v))
	}
}

// arguments parses the arguments of a tool call, which clients send as JSON in a string. ok is false unless they are
// an object.
func (in *reader) arguments(v jsonview.Value) (parsed jinja.Value, ok bool) {
	return in.objectOrEmpty(in.parseArguments(v))
}

// parseArguments returns the JSON that a string holds, which is Missing if it is malformed, or any other value as it is.
func (in *reader) parseArguments(v jsonview.Value) jsonview.Value {
	if v.Kind() == jsonview.String {
		text := in.str(v)
		var err error
		if v, err = jsonview.Parse(unsafe.Slice(unsafe.StringData(text), len(text))); err != nil && mayBeTooBig(text) {
			in.fail(ErrUnsupported, "the arguments of a tool call are too large or too deep to read")
		}
	}
	return v
}

func (in *reader) objectOrEmpty(v jsonview.Value) (parsed jinja.Value, ok bool) {
	if v.Kind() != jsonview.Object {
		return jinja.NewDict(0).Value(), false
	}
	return in.value(v), true
}

// mayBeTooBig reports whether jsonview may have refused text for its limits, which Python does not share.
func mayBeTooBig(text string) bool {
	return len(text) > jsonview.MaxValues || strings.Count(text, "[")+strings.Count(text, "{") > jsonview.MaxDepth
}

func textPart(text string) *jinja.Dict {
	part := jinja.NewDict(2)
	part.Set("type", jinja.String("text"))
	part.Set("text", jinja.String(text))
	return part
}

// field returns a value in a dict that was built here, or None.
func field(v jinja.Value, name string) jinja.Value {
	member, _ := v.Dict().Get(name)
	return member
}

// textField is like field for a string, and returns "" for anything else.
func textField(v jinja.Value, name string) string {
	text, _ := field(v, name).Text()
	return text
}

// joinText joins the text parts of a message, and reports whether there were no others.
func joinText(parts []jinja.Value, separator string) (text string, onlyText bool) {
	texts := make([]string, 0, len(parts))
	for _, part := range parts {
		if textField(part, "type") == "text" {
			texts = append(texts, textField(part, "text"))
		}
	}
	return strings.Join(texts, separator), len(texts) == len(parts)
}
