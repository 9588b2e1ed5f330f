"""Names each include in the library that points up the list of its folders."""

import re
import sys
from pathlib import Path

# "" is layer/ itself, which has the settings. Nothing in the library may use tools/.
ORDER = ["tools", "entry", "api", "checks", "shutdown", "timeline", "objects", "report", "platform",
         "cmake", ""]
ROOT = Path(__file__).resolve().parents[2]


def rank(file: Path) -> int:
    folder = file.relative_to(ROOT / "layer").parent.parts[:1]
    name = folder[0] if folder else ""
    if name not in ORDER:
        sys.exit(f"{file}: layer/{name}/ has no place in the list in {__file__}")
    return ORDER.index(name)


def faults(file: Path) -> list[str]:
    found = []
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line):
            target = (ROOT if match[1].startswith("layer/") else file.parent) / match[1]
            is_ours = target.exists() and target.resolve().is_relative_to(ROOT / "layer")
            if is_ours and rank(target.resolve()) < rank(file):
                found.append(f"{file.relative_to(ROOT)}:{number}: {match[1]} lies above this file")
    return found


if __name__ == "__main__":
    files = [file for file in sorted(ROOT.glob("layer/**/*")) if file.suffix in (".cc", ".h", ".def")]
    sys.exit("\n".join(fault for file in files for fault in faults(file)) or None)
