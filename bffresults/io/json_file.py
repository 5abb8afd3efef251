"""JSON that any parser accepts, and that cannot exhaust ours."""

import json
import math
from collections.abc import Mapping
from typing import Any

from .oversize import MAX_DEPTH


def json_text(data: Any) -> str:
    """Strict JSON, which has no NaN or infinity."""

    def strict(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(strict(data), indent=2, ensure_ascii=False) + "\n"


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
