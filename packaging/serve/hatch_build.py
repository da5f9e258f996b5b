"""Builds detext-serve from the full package's source.

The wheel holds the modules in `detext_serve/detext/`, and `detext_serve.pth` appends `detext_serve/` to the
import path. No module then belongs to both distributions, so uninstalling one leaves the other whole. If
both are installed, Python finds the full package first.
"""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_DESTINATIONS = {"sdist": "detext", "wheel": "detext_serve/detext"}


def source_folder(root: str) -> Path:
    """Returns the `detext` package: beside this file in an sdist, and two levels up in a checkout."""
    packed = Path(root, "detext")
    return packed if packed.is_dir() else Path(root).parents[1] / "detext"


class VersionHook(MetadataHookInterface):
    """Gives this distribution the full package's version."""

    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = runpy.run_path(str(source_folder(self.root) / "version.py"))["VERSION"]


class SourceHook(BuildHookInterface):
    """Adds the modules to the wheel or the sdist."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data["force_include"][str(source_folder(self.root))] = _DESTINATIONS[self.target_name]
