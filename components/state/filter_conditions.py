"""Splits the filter `where` into the conditions that `and` joins."""

import re

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[()|]|\b(?:and|or)\b""")


def split_conditions(where: str) -> list[str]:
    """Return the operands of the conjunction `where`, without enclosing parentheses. A disjunction is one operand."""
    where = where.strip()
    depth = 0
    operators, group_ends = [], []
    for token in _TOKEN.finditer(where):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
            if depth == 0:
                group_ends.append(token.end())
        elif depth == 0 and token[0] in ("and", "or", "|"):
            operators.append(token)
    if where.startswith("(") and group_ends == [len(where)]:
        return split_conditions(where[1:-1])
    if not operators or any(token[0] != "and" for token in operators):
        return [where] if where else []
    starts = [0, *(token.end() for token in operators)]
    ends = [*(token.start() for token in operators), len(where)]
    return [item for start, end in zip(starts, ends, strict=True) for item in split_conditions(where[start:end])]
