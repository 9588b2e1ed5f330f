"""Packs an installation of clguard and the Python package into a wheel."""

import argparse
import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

Entry = tuple[str, bytes, int]  # The name in the wheel, the contents and the mode.


def files_under(folder: Path, pattern: str, place: str) -> Iterator[Entry]:
    """A wheel holds no links, so those become copies."""
    for file in sorted(folder.glob(pattern)):
        if file.is_file():
            mode = 0o755 if file.stat().st_mode & 0o100 else 0o644
            yield f"{place}{file.relative_to(folder).as_posix()}", file.read_bytes(), mode


def record_of(entries: list[Entry], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, contents, _ in entries:
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=")
        rows.writerow([name, f"sha256={digest.decode()}", len(contents)])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where clguard is installed")
    parser.add_argument("output", type=Path, help="the folder for the wheel")
    for name in ("version", "platform", "summary"):
        parser.add_argument(f"--{name}", required=True)
    options = parser.parse_args()
    for needed in ("bin/clguard", "lib/libclguard.so"):
        if not (options.prefix / needed).is_file():
            parser.error(f"{options.prefix} has no {needed}; configure with -DCMAKE_INSTALL_LIBDIR=lib")

    tag = f"py3-none-{options.platform}"
    info = f"clguard-{options.version}.dist-info"
    entries = [*files_under(Path(__file__).parent, "clguard/*.py", ""),
               *files_under(Path(__file__).parent, "pytest_clguard.py", ""),
               *files_under(options.prefix, "**/*", "clguard/"),
               ("clguard/py.typed", b"", 0o644)]
    for name, text in {
        "METADATA": f"Metadata-Version: 2.1\nName: clguard\nVersion: {options.version}\n"
                    f"Summary: {options.summary}\nRequires-Python: >=3.8\n",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: clguard\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": "[console_scripts]\nclguard = clguard.__main__:main\n"
                            "[pytest11]\nclguard = pytest_clguard\n",
    }.items():
        entries.append((f"{info}/{name}", text.encode(), 0o644))
    entries.append((f"{info}/RECORD", record_of(entries, f"{info}/RECORD"), 0o644))

    path = options.output / f"clguard-{options.version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents, mode in entries:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    print(path)


if __name__ == "__main__":
    main()
