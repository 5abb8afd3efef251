"""YAML files: specs in, summaries and draws out."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from .atomic import PathLike, write_text
from .oversize import MAX_DEPTH

# What all aliases together may stand for: the characters of the text, and one for each value.
MAX_ALIASED = 1_000_000


class _LimitError(yaml.MarkedYAMLError):
    """Valid YAML, which would exhaust the time or the memory of whatever walks through it."""


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as text, since YAML 1.1 reads ``010`` as 8 and a molecule ``NO`` as false."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML's own class attribute)
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        f"tag:yaml.org,2002:{kind}": yaml.SafeLoader.construct_yaml_str
        for kind in ("bool", "int", "float", "timestamp", "binary")
    }

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._level = self._aliased = 0
        # The depth and the size of each finished node, with its aliases expanded.
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """Checks come here, since merging copies nodes and rewrites the mappings."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._level += 1
        _require_shallow(self._level, event)
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._extents[node] = self._measured(node)
            return node
        if node not in self._extents:
            raise _refusal(f"the alias *{event.anchor} refers to itself", event)
        depth, size = self._extents[node]
        _require_shallow(self._level + depth, event)
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise _refusal(f"its aliases stand for more than {MAX_ALIASED:,} characters", event)
        return node

    def _measured(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 1, 1 + len(node.value)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _require_distinct([key for key, _ in node.value])
            children = [child for pair in node.value for child in pair]
        depths, sizes = zip((0, 0), *(self._extents[child] for child in children), strict=True)
        return 1 + max(depths), 1 + sum(sizes)


def _refusal(cause: str, event: Any) -> _LimitError:
    return _LimitError(problem=cause, problem_mark=event.start_mark)


def _require_shallow(depth: int, event: Any) -> None:
    if depth > MAX_DEPTH:
        raise _refusal(f"it is nested more than {MAX_DEPTH} levels deep", event)


def _require_distinct(keys: list[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)


def read_yaml(path: PathLike) -> Any:
    """The file's mappings and lists, with every scalar as text or None."""
    try:
        with Path(path).expanduser().open("rb") as stream:
            return yaml.load(stream, _TextLoader)
    except _LimitError as error:
        raise ValueError(f"Cannot open {os.fspath(path)}: {error}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{os.fspath(path)} is not valid YAML: {error}") from None


def yaml_text(data: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True)


def write_yaml(path: PathLike, data: Any) -> None:
    write_text(path, yaml_text(data))
