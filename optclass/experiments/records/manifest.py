"""The manifest of a results folder: what was to be run, and the key of each run."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from optclass.core.errors import InvalidInputError
from optclass.io import write_atomically
from optclass.io.settings import KeyValues

FORMAT = 1
_FILE = "manifest.json"


class Run(NamedTuple):
    """One method on one instance, with one seed and split. The key changes with anything that could change it."""

    key: str
    instance: str
    method: str
    seed: int
    repeat: int | None
    fold: int | None
    time_limit: float | None


def digest(*parts: Any) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether ``name`` is one of ``patterns``, or fits one as a shell pattern."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _time_limit(manifest: KeyValues, instance: KeyValues, method: KeyValues) -> float | None:
    places = (method.get("params", {}), method, instance.get("params", {}), instance, manifest["protocol"])
    limit = next((place["time_limit"] for place in places if "time_limit" in place), None)
    return limit if isinstance(limit, int | float) else None


def planned_runs(manifest: KeyValues) -> Iterator[Run]:
    """Every run of the suite, in order. Methods take turns, so that a drift in speed touches all alike."""
    for name, instance in manifest["instances"].items():
        pairs = []
        for label, method in manifest["methods"].items():
            spec = method["spec"]
            if matches(name, spec.get("only", ["*"])) and not matches(name, spec.get("skip", [])):
                limit = _time_limit(manifest, instance["spec"], spec)
                protocol = manifest["protocol"] | {"time_limit": limit}
                pairs.append((label, limit, digest(instance["digest"], method["digest"], protocol)))
        for seed, (repeat, fold), (label, limit, pair) in product(manifest["seeds"], instance["splits"], pairs):
            key = f"{pair}-{seed}" if fold is None else f"{pair}-{seed}-{repeat}-{fold}"
            yield Run(key, name, label, seed, repeat, fold, limit)


def has_manifest(folder: Path) -> bool:
    """Whether a suite was started in ``folder``."""
    return (folder / _FILE).is_file()


def read_manifest(folder: Path) -> KeyValues:
    """The manifest in ``folder``."""
    if not has_manifest(folder):
        raise InvalidInputError(f"{folder} holds no results; give the --output folder of `optclass bench` or `study`.")
    try:
        manifest = json.loads((folder / _FILE).read_bytes())
        version = manifest["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InvalidInputError(
            f"{folder / _FILE} is damaged or not ours. Move it away and run the suite again."
        ) from error
    if version != FORMAT:
        raise InvalidInputError(f"{folder} has format {version!r}, and this optclass reads {FORMAT}. Upgrade optclass.")
    return manifest


def write_manifest(folder: Path, manifest: KeyValues) -> None:
    """Replace the manifest in ``folder``."""
    write_atomically(folder / _FILE, json.dumps({"format": FORMAT, **manifest}, indent=1, default=str))
