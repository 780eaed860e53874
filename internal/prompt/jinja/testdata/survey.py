"""Records what Jinja2 makes of every filter, test, attribute and kind of format that it and Python offer.

python survey.py > survey.jsonl  # name the file in INFERRAIL_JINJA_CASES

The names come from Jinja2 and Python themselves, so this finds what nobody thought of writing a case for. Needs
transformers and Python 3.12.
"""

import itertools
import json
import warnings
from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from string import ascii_letters

from transformers.utils.chat_template_utils import _compile_jinja_template

VARS = json.loads((Path(__file__).parent / "vars.json").read_text(encoding="utf-8"))
NOW = datetime(2026, 3, 7, 9, 5, 4)
TEXTS = ["s", "''", "'a\\tb,  a/c?d=e&f'", "'12'", "('<b>x</b> y'|safe)"]
VALUES = [*TEXTS, "n", "f", "huge", "1234.5", "true", "none", "missing", "l", "words", "d", "chat", "(1, 'a')", "[]"]
ARGUMENTS = ["", "2", "0", "-1", "12", "'a'", "'role'", "none", "true", "l", "'a', 'b'", "'a', 1", "5, '*'", "2, true"]
FORMATTED = ["n", "-1234567", "f", "1234567.891", "1e22", "true", "huge", "'ab'"]


def expressions() -> Iterator[str]:
    env = _compile_jinja_template("").environment
    for value, arguments in itertools.product(VALUES, ARGUMENTS):
        yield from (f"{value}|{name}({arguments})" for name in env.filters if name != "random")
        if "," not in arguments:
            yield from (f"{value} is {name}({arguments})" for name in env.tests if name.isidentifier())
    for value in [*VALUES, "range(3)"]:
        for name in dir(env.compile_expression(value)(**VARS)):
            if not name.startswith("_"):
                yield from (f"({value}).{name} is {test}" for test in ("defined", "callable"))
                yield from (f"({value}).{name}({arguments})" for arguments in ARGUMENTS)
    for value in FORMATTED:
        for flags, size in itertools.product(["", "#", "+", "0", "-", " "], ["", "9", ".2", "12.3"]):
            yield from (f"'%{flags}{size}{verb}' % {value}" for verb in "sradxoefg")
        for flags, size in itertools.product(["", "#", "+", "0", "*^", "z"], ["", "9", ".2", ",", "12,.2", "11_"]):
            yield from (f"'{{:{flags}{size}{verb}}}'.format({value})" for verb in ["", *"sdxbcnefg%"])
    yield from (f"strftime_now('%{flag}{verb}')" for flag in ["", "-", "_", "^"] for verb in ascii_letters)


def main() -> None:
    warnings.simplefilter("ignore")
    for expression in expressions():
        # A generator prints as its address, so it is read out.
        template = f"{{% set v = {expression} %}}{{{{ [v if v is sequence or v is not iterable else v|list] }}}}"
        case = {"template": template}
        try:
            case["text"] = _compile_jinja_template(template).render(**deepcopy(VARS), strftime_now=NOW.strftime)
        except Exception as e:
            case["error"] = type(e).__name__
        print(json.dumps(case, ensure_ascii=False))


if __name__ == "__main__":
    main()
