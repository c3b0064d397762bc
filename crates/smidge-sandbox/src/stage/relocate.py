"""Points editable installs of the workspace at its copy. Loaded as sitecustomize."""

import importlib
import os
import sys

REAL, COPY = os.environ["SMIDGE_WORKSPACE"], os.environ["SMIDGE_COPY"]


def moved(path: str) -> str:
    real = os.path.realpath(path)
    is_source = (real + os.sep).startswith(REAL + os.sep) and "-packages" not in real
    return COPY + real[len(REAL) :] if is_source else path


sys.path[:] = [moved(path) for path in sys.path if path != os.path.dirname(__file__)]
for name, finder in list(sys.modules.items()):
    if name.startswith("__editable__"):
        mapping = getattr(finder, "MAPPING", {})
        mapping.update({package: moved(path) for package, path in mapping.items()})

# An installation may have one of its own, which this one hides.
ours = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = ours
