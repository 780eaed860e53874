"""Records what Jinja2, set up by transformers, makes of templates. Needs transformers and Python 3.12.

python generate.py > language.jsonl      # the templates of language.txt, one a line, with ¶ for a line break
python generate.py 20000 > random.jsonl  # seeded random templates; name the file in INFERRAIL_JINJA_CASES
"""

# ruff: noqa: SIM905 - long lists of words read better split from text

import json
import random
import sys
import warnings
from copy import deepcopy
from datetime import datetime
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

warnings.simplefilter("ignore")
HERE = Path(__file__).parent
VARS = json.loads((HERE / "vars.json").read_text(encoding="utf-8"))
NOW = datetime(2026, 3, 7, 9, 5, 4)
rng = random.Random(1)

ATOMS = [*VARS, "missing", "0", "1", "2", "-1", "3", "2.5", "''", "'a'", "' '", "'role'", "true", "false", "none", "[]"]
FILTERS = """abs batch(2)|list capitalize center(9) default(@) dictsort e first float indent(2,@,@) int items|list
join(@) last length list lower map('string')|list map(attribute=@)|list max min reject|list replace(@,@) reverse|list
round round(1) round(1,'ceil') safe select('eq',@)|list selectattr('role')|list slice(2)|list sort sort(true)
string sum title tojson tojson(indent=1) trim truncate(5,@,'.',0)
unique|list upper wordcount groupby('role') format(@)""".split()
TESTS = "defined none string mapping iterable sequence number integer odd lower upper callable in(@) gt(@) true".split()
METHODS = """strip() lstrip(@) split() split(@) split(@,1) rsplit(none,1) rsplit(@) startswith(@) endswith(@,1) find(@)
rfind(@,1,-1) count(@) index(@) get(@) keys() values()|list title() swapcase() splitlines() partition(@) rpartition(@)
join(@) zfill(7) replace(@,@,1) isalpha() istitle() format(@,@) casefold()""".split()
OPERATORS = "+ + - * / // % ~ == != < >= in and or".split()


def expression(depth: int) -> str:
    if depth == 0:
        return rng.choice(ATOMS)
    form = rng.choice(
        ["(@|" + rng.choice(FILTERS) + ")"] * 3
        + ["((@)." + rng.choice(METHODS) + ")"] * 2
        + [
            "(@ is " + rng.choice(TESTS) + ")",
            "(@ " + rng.choice(OPERATORS) + " @)",
            "(@ " + rng.choice(OPERATORS) + " @)",
            rng.choice(
                ["(@)[@]", "s[@:@]", "l[@:@:@]", "s[@::@]", "[@, @]", "{@: @}", "(@ if @)", "(not @)", "(-@)", "(@,)"]
            ),
        ]
    )
    first, *rest = form.split("@")
    return first + "".join(expression(rng.randrange(depth)) + tail for tail in rest)


def statements(depth: int, in_loop: bool = False) -> str:
    def tag(text: str) -> str:
        return "{%" + rng.choice(["", "", "-", "+"]) + f" {text} " + rng.choice(["", "", "-", "+"]) + "%}"

    out = ""
    for _ in range(rng.randrange(1, 4)):
        x, y = rng.choices(["a", "b", "n"], k=2)
        forms = ["{{ " + x + " }}", "{{ " + x + " }}", rng.choice([" ", "\n", "\n  ", "t"]), tag(f"set {x} = {y} ~ 1")]
        if in_loop:
            forms += ["{{ loop.index }}", tag(rng.choice(["break", "continue"]))]
        if depth:
            body, looped, apart = statements(depth - 1, in_loop), statements(depth - 1, True), statements(depth - 1)
            forms += [
                tag(f"if {x}") + body + tag("else") + apart + tag("endif"),
                tag(f"for {x} in l if {y} != 1") + looped + tag("else") + apart + tag("endfor"),
                tag(f"set {x}") + body + tag("endset"),
                tag(f"with {x} = {y}") + body + tag("endwith"),
                tag(f"macro m{depth}({x}=5)") + apart + tag("endmacro") + "{{ m" + str(depth) + "() }}",
            ]
        out += rng.choice(forms)
    return out


if len(sys.argv) > 1:
    templates = [statements(3) if i % 4 == 0 else "{{ [" + expression(3) + "] }}" for i in range(int(sys.argv[1]))]
else:
    templates = [line.replace("¶", "\n") for line in (HERE / "language.txt").read_text(encoding="utf-8").splitlines()]
for template in templates:
    case = {"template": template}
    try:
        case["text"] = _compile_jinja_template(template).render(**deepcopy(VARS), strftime_now=NOW.strftime)
    except Exception as e:
        case["error"] = type(e).__name__
    print(json.dumps(case, ensure_ascii=False))
