"""Prints the licences of the crates in one program. Usage: notices.py PACKAGE TARGET_TRIPLE"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
PREFACE = """\
This program is built from the Rust crates below, none of them modified. The source of each is the published
crate of that name and version, which `cargo vendor` fetches in Gatecast's repository. Where a crate names a
repository of its own, that is given too. The licence texts that the crates ship follow the list.
"""


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def crates_in(package: str, triple: str) -> list[dict[str, Any]]:
    # `cargo metadata` has the details, but only `cargo tree` follows the features of one package.
    tree = cargo("tree", "--package", package, "--target", triple, "--edges", "normal", "--prefix", "none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    known = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", triple))["packages"]
    return [crate for crate in known if crate["source"] and (crate["name"], f"v{crate['version']}") in used]


def licence_texts(crate: dict[str, Any]) -> set[str]:
    """Includes those in subfolders, where a crate keeps the C code that it bundles."""
    files = Path(crate["manifest_path"]).parent.rglob("*")
    named = [path for path in files if LICENCE_FILE.match(path.name) and path.suffix != ".rs"]
    return {path.read_text("utf-8", errors="replace").strip() for path in named if path.is_file()}


def main(package: str, triple: str) -> None:
    print(PREFACE)
    crates_by_text = defaultdict(list)
    for crate in crates_in(package, triple):
        label = f"{crate['name']} {crate['version']}"
        print(f"{label}: {crate['license'] or 'see its text'}  {crate['repository'] or ''}".rstrip())
        for text in sorted(licence_texts(crate)):
            crates_by_text[text].append(label)
    for text, labels in crates_by_text.items():
        print(f"\n{'=' * 80}\nFrom {', '.join(labels)}:\n\n{text}")


if __name__ == "__main__":
    main(*sys.argv[1:])
