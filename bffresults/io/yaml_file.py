"""YAML files: specs in, summaries and draws out."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from .atomic import PathLike, write_text


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as text, since YAML 1.1 reads ``010`` as 8 and a molecule ``NO`` as false."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML's own class attribute)
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen: Counter[str] = Counter()
        for key, _ in node.value:
            seen[str(key.value)] += 1
            if seen[str(key.value)] > 1:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value!r} is given twice", key.start_mark
                )
        return super().construct_mapping(node, deep)


def read_yaml(path: PathLike) -> Any:
    """The file's mappings and lists, with every scalar as text or None."""
    try:
        with Path(path).expanduser().open("rb") as stream:
            return yaml.load(stream, _TextLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{os.fspath(path)} is not valid YAML: {error}") from None


def yaml_text(data: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True)


def write_yaml(path: PathLike, data: Any) -> None:
    write_text(path, yaml_text(data))
