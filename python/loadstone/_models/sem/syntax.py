"""lavaan's model syntax. `str` of a statement is text that parses back to it."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from loadstone._common.checks import spell
from loadstone._models.sem.expression import evaluate
from loadstone._models.sem.tokens import Cursor, Token, mistake, quoted, tokenise

_OPERATORS = ("=~", "~", "~~", ":=")
_UNSUPPORTED = {
    "==": "To make parameters equal, give them one label.",
    "<": "There are no inequality constraints.",
    ">": "There are no inequality constraints.",
    "<~": "Write a composite as a regression.",
    "|": "There are no thresholds: variables are taken to be continuous.",
    "~*~": "There are no scale factors: variables are taken to be continuous.",
    ":": "For an interaction, add the product as a column. For groups, use {} and c(...).",
    "%": "",
    "=": "Did you mean '=~' or ':='?",
}
_MOST_RELATIONS = 100_000


class _Free(Enum):
    NA = 0


FREE = _Free.NA


@dataclass(frozen=True)
class Relation:
    """One parameter in each group. A modifier has one value for all groups, or one for each."""

    lhs: str
    op: str  # "=~", "~", "~~" or "~1"
    rhs: str
    fixed: tuple[float | _Free | None, ...] = ()  # a number, FREE, or None for the default
    labels: tuple[str | None, ...] = ()
    starts: tuple[float, ...] = ()
    line: int = field(default=0, compare=False)

    def __str__(self) -> str:
        def listed(values: tuple[Any, ...]) -> str:
            return ", ".join(map(_written, values))

        modifiers = [
            f"c({listed(v)})" if len(v) > 1 else listed(v) for v in (self.fixed, self.labels) if v
        ]
        modifiers += [f"start({listed(self.starts)})"] if self.starts else []
        op, rhs = ("~", "1") if self.op == "~1" else (self.op, quoted(self.rhs))
        return f"{quoted(self.lhs)} {op} {'*'.join([*modifiers, rhs])}"


@dataclass(frozen=True)
class Definition:
    name: str
    formula: tuple[Token, ...]
    line: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return f"{quoted(self.name)} := {''.join(map(str, self.formula))}"


def parse(text: str) -> list[Relation | Definition]:
    statements: list[Relation | Definition] = []
    for tokens in _split(tokenise(text)):
        for token in tokens:
            if token.kind in _UNSUPPORTED:
                advice = _UNSUPPORTED[token.kind].format(spell("group="))
                raise mistake(token.line, f"{token.kind!r} is not supported. {advice}".strip())
        statements += _statement(tokens, _MOST_RELATIONS - len(statements))
    if not any(isinstance(statement, Relation) for statement in statements):
        raise mistake(1, "there is no relation, such as 'f =~ x1 + x2 + x3'.")
    return statements


def _written(value: float | str | _Free | None) -> str:
    if value is None or value == "NA":
        return f'"{value or ""}"'
    return "NA" if value is FREE else quoted(value) if isinstance(value, str) else repr(value)


def _split(tokens: list[Token]) -> list[list[Token]]:
    """A line with no operator continues the one before, and so does any line after a last '+'."""
    lines: list[list[Token]] = [[]]
    for token in tokens:
        if token.kind in ("\n", ";"):
            lines.append([])
        else:
            lines[-1].append(token)
    statements: list[list[Token]] = []
    is_open = False  # whether the last has no operator yet
    for line in filter(None, lines):
        has_operator = any(token.kind in _OPERATORS or token.kind in _UNSUPPORTED for token in line)
        if statements and (is_open or not has_operator):
            statements[-1] += line
            is_open &= not has_operator
        else:
            statements.append(line)
            is_open = not has_operator
    return statements


def _statement(tokens: list[Token], room: int) -> list[Relation | Definition]:
    cursor, line = Cursor(tokens, 0), tokens[0].line
    left = [cursor.expect("name", "a variable")]
    if cursor.take(":="):
        evaluate(formula := tuple(tokens[2:]), line, None)
        return [Definition(left[0].text, formula, line)]
    while cursor.take("+"):
        left.append(cursor.expect("name", "a variable"))
    operator = (cursor.take("=~", "~~") or cursor.expect("~", "one of =~, ~, ~~ and :=")).kind
    terms: dict[tuple[str, str], Relation] = {}
    while True:
        term = _term(cursor, operator)
        # A variable comes again to take a further modifier.
        terms[term.op, term.rhs] = _merged(terms.get((term.op, term.rhs), term), term)
        if not cursor.take("+"):
            break
    cursor.expect("end", "'+'")
    if len(left) * len(terms) > room:
        raise mistake(line, f"a model has at most {_MOST_RELATIONS:,} relations.")
    return [replace(term, lhs=name.text) for name in left for term in terms.values()]


def _merged(first: Relation, second: Relation) -> Relation:
    changes = {}
    for name in ("fixed", "labels", "starts"):
        one, other = getattr(first, name), getattr(second, name)
        if one and other and one != other:
            raise mistake(second.line, "a term has modifiers that conflict.")
        changes[name] = one or other
    return replace(first, **changes)


def _term(cursor: Cursor, operator: str) -> Relation:
    term = Relation("", operator, "", line=cursor.peek().line)
    while cursor.peek(1).kind not in ("+", "end") or cursor.peek().kind in ("-", "("):
        if cursor.peek().kind == "name" and cursor.peek(1).kind not in ("*", "("):
            break
        term = _merged(term, Relation("", operator, "", line=term.line, **_modifier(cursor)))
    if operator == "~" and cursor.peek() == Token("number", "1"):
        cursor.take("number")
        return replace(term, op="~1")
    return replace(term, rhs=cursor.expect("name", "a variable").text)


def _modifier(cursor: Cursor) -> dict[str, Any]:
    first, function = cursor.peek(), ""
    if first.kind == "name" and cursor.peek(1).kind == "(":
        function = cursor.expect("name", "").text
        if function not in ("c", "start", "label"):
            raise mistake(
                first.line, f"{function}() is not supported; c(), start() and label() are."
            )
    values = _values(cursor) if cursor.peek().kind == "(" else [_value(cursor)]
    if cursor.take("?"):
        function = "start"
    else:
        cursor.expect("*", "'*'")
    if function == "start":
        if not all(isinstance(value, float) for value in values):
            raise mistake(first.line, "a starting value must be a number.")
        return {"starts": tuple(values)}
    fixed = tuple(v if isinstance(v, float) or v is FREE else None for v in values)
    labels = tuple(v.text or None if isinstance(v, Token) else None for v in values)
    given = {"fixed": fixed, "labels": labels}
    return {name: values for name, values in given.items() if any(v is not None for v in values)}


def _values(cursor: Cursor) -> list[Any]:
    cursor.expect("(", "'('")
    if nested := cursor.peek() == Token("name", "c") and cursor.peek(1).kind == "(":
        cursor.take("name")
        cursor.take("(")
    values = [_value(cursor)]
    while cursor.take(","):
        values.append(_value(cursor))
    for _ in range(1 + nested):
        cursor.expect(")", "')'")
    return values


def _value(cursor: Cursor) -> Any:
    """A number, FREE, or the token of a label."""
    if label := cursor.take("name", "text"):
        if "`" in label.text:
            raise mistake(label.line, "a label cannot hold '`'.")
        return FREE if label == Token("name", "NA") else label
    sign = cursor.take("-", "+")
    value = float(cursor.expect("number", "a variable, a number or a label").text)
    return -value if sign and sign.kind == "-" else value
