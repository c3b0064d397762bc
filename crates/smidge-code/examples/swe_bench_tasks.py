"""Turns a SWE-bench task file into input for the `find_accuracy` example.

    python swe_bench_tasks.py TASKS.parquet FOLDER INDEX > tasks.jsonl

Each task gets the last feature release on PyPI from before its fix, so that the fix cannot be in
the code. The releases are unpacked under FOLDER, and INDEX is the package index's address.
Run it in a virtual environment that has pyarrow and no setuptools, so that none of their code runs.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pyarrow.parquet  # type: ignore[import-not-found]


@functools.cache
def feature_releases(index: str, package: str) -> list[tuple[str, str]]:
    """(upload time, version) of each x.y or x.y.0 that has a source archive."""
    with urllib.request.urlopen(f"{index}/pypi/{package}/json") as reply:
        releases = json.load(reply)["releases"]
    return sorted(
        (file["upload_time"], version)
        for version, files in releases.items()
        for file in files
        if file["packagetype"] == "sdist" and re.fullmatch(r"\d+\.\d+(\.0)?", version)
    )


def unpack(package: str, version: str, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        # pip unpacks the source, then fails for want of a build backend, and leaves it in place.
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=:all:"]
        pip += ["--use-pep517", "--no-build-isolation", "--no-clean", "--ignore-requires-python"]
        pip += ["--dest", scratch, f"{package}=={version}"]
        subprocess.run(pip, env=os.environ | {"TMPDIR": scratch}, capture_output=True, check=False)
        next(Path(scratch).glob("pip-download-*/*")).rename(target)


def main(task_file: str, folder_name: str, index: str) -> None:
    folder = Path(folder_name).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for task in pyarrow.parquet.read_table(task_file).to_pylist():
        package = task["repo"].split("/")[1].removesuffix("-python")
        releases = feature_releases(index, package)
        earlier = [release for release in releases if release[0] < task["created_at"]]
        _, version = earlier[-1] if earlier else releases[0]
        root = folder / f"{package}-{version}"
        if not root.exists():
            unpack(package, version, root)
        fixed = re.findall(r"^--- a/(.+\.py)$", task["patch"], re.MULTILINE)
        files = [path for path in fixed if (root / path).exists()]
        if files:
            print(json.dumps({"root": str(root), "query": task["problem_statement"], "files": files}))
        else:
            print(f"skipping {task['instance_id']}: not in {root.name}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
