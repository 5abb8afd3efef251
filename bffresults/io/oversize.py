"""How much a small file may stand for. The limits are listed in docs/files.md."""

import json
from typing import Any

# Python's own limit on recursion is met at a few hundred levels, far from the reader.
MAX_DEPTH = 100
# Deflate shrinks nothing by more than 1,032 times.
MAX_PACKING = 1100


def shallow_json(text: str | bytes, label: str, **options: Any) -> Any:
    too_deep = ValueError(f"{label} is nested more than {MAX_DEPTH} levels deep.")
    try:
        content = json.loads(text, **options)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{label} is not valid JSON: {error}.") from None
    except RecursionError:
        raise too_deep from None
    level = [content]
    for _ in range(MAX_DEPTH):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise too_deep
    return content
