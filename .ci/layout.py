#!/usr/bin/env python3
"""Check the rules of docs/architecture.md that the compiler cannot. The code must compile.

With files or folders as arguments, count the numbers in their code instead.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# An item starts a line, except for the types that a macro declares.
ITEM = re.compile(
    r"^(?:pub(?:\(\w+\))? | +pub (?=struct|enum))?(?:const |unsafe )*(?:fn|struct|enum|const|static|type|trait) (\w+)",
    re.MULTILINE,
)
USE = re.compile(r"\buse ([^;<]+);")
NUMBER = re.compile(r"(?<![\w.])(0x[\da-f_]+|\d[\d_]*(?:\.\d+)?(?:e-?\d+)?)(?: << \d+)?")
# These are arithmetic or units, and tune nothing.
PLAIN_NUMBERS = {"0", "1", "2", "0.0", "1.0", "2.0", "100", "100.0", "1000", "1e3", "1e6", "1e9", "1_000_000"}
TOKEN = re.compile(r"""//[^\n]*|r(#+)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
Module = tuple[str, ...]


def product_code(file: Path) -> str:
    """Return a file's text without its tests."""
    return file.read_text().split("\n#[cfg(test)]\nmod ")[0]


def bare_code(file: Path) -> str:
    """Return a file's code without tests, comments and the contents of strings."""
    return TOKEN.sub(lambda token: "" if token[0].startswith("//") else '""', product_code(file))


def expanded(tree: str) -> Iterator[Module]:
    """Yield each path of a `use` tree such as `a::{b, c::{d, e}}`."""
    head, brace, rest = tree.partition("{")
    prefix = tuple(part.split(" as ")[0].strip() for part in head.split("::") if part.strip())
    if not brace:
        yield prefix
        return
    depth, branch = 0, ""
    for character in rest.rstrip()[:-1] + ",":
        if character == "," and depth == 0:
            yield from (prefix + path for path in expanded(branch) if path)
            branch = ""
        else:
            depth += (character == "{") - (character == "}")
            branch += character


class Crate:
    """The files of one crate, and which of them uses which."""

    def __init__(self, source: Path) -> None:
        self.files: dict[Module, Path] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            self.files[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = file
        self.code = {module: bare_code(file) for module, file in self.files.items()}
        self.imports = {
            module: [path for tree in USE.findall(code) for path in expanded(tree)]
            for module, code in self.code.items()
        }

    def home(self, at: Module, path: Module) -> Module | None:
        """Return the module that defines what `path` means in the module `at`, following re-exports."""
        if not path:
            return at
        first, rest = path[0], path[1:]
        steps = {"crate": (), "super": at[:-1], "self": at}
        if first in steps:
            return self.home(steps[first], rest)
        is_defined = first in ITEM.findall(self.code[at])
        if (*at, first) in self.files and (rest or not is_defined):
            return self.home((*at, first), rest)
        if is_defined:
            return at
        others = (other for other in self.imports[at] if other[-1] == first and other[0] != first)
        return next((self.home(at, other + rest) for other in others), None)

    def used_by(self, module: Module) -> set[Module]:
        """Return the other modules whose items this one uses. A re-export is no use."""
        code = re.sub(r"\bpub(\(\w+\))? use [^;]+;", "", self.code[module])
        body = re.sub(r"\bmod \w+;", "", USE.sub("", code))
        words = set(re.findall(r"(?<![\w:.])\w+\b(?!:)", body))
        imported = [path for tree in USE.findall(code) for path in expanded(tree)]
        imported += [path for path in self.imports[module] if path[-1] in words]
        paths = [path for path in imported if not self.is_module(module, path)]
        paths += [tuple(path.split("::")) for path in re.findall(r"(?<![\w:.])(?:\w+::)+\w+", body)]
        return {home for path in paths if (home := self.home(module, path)) is not None} - {module}

    def is_module(self, at: Module, path: Module) -> bool:
        """Tell whether a path names a module, which is used only where an item of it is named."""
        home = self.home(at, path)
        is_named_so = home is not None and home[-1:] == path[-1:] and path[-1] not in ITEM.findall(self.code[home])
        return path[-1] == "self" or is_named_so

    def cycles(self) -> set[tuple[Path, ...]]:
        """Return each group of files that all reach each other."""
        reached = {module: self.used_by(module) for module in self.files}
        for middle, beyond in reached.items():
            for others in reached.values():
                if middle in others:
                    others |= beyond
        groups = ([other for other in others if module in reached[other]] for module, others in reached.items())
        return {tuple(sorted(self.files[module] for module in group)) for group in groups if group}


def faults() -> Iterator[str]:
    """Yield each cycle of files in any crate, and each piece of English in the judging crates."""
    for source in [ROOT / "src", *sorted(ROOT.glob("crates/**/src"))]:
        for cycle in Crate(source).cycles():
            yield "these files use each other: " + ", ".join(str(file.relative_to(ROOT)) for file in cycle)
    for file in sorted(ROOT.glob("crates/judging/*/src/**/*.rs")):
        for token in TOKEN.finditer(product_code(file)):
            if not token[0].startswith("//") and re.search(r"[A-Za-z}] [a-z]{2}|[a-z]{2} [{a-z]", token[0]):
                yield f"{file.relative_to(ROOT)}: words belong in the views: {token[0]}"


def count_numbers(paths: list[Path]) -> str:
    """Say how many numbers stand in the policy, in named constants and bare in the code."""
    counts = {"in the policy": 0, "in constants": 0, "bare": 0}
    for file in (file for path in paths for file in ([path] if path.is_file() else path.rglob("*.rs"))):
        code = bare_code(file)
        constant = re.compile(r"\bconst \w+:[^=]+=([^;]+);")
        if file.name == "policy.rs":
            counts["in the policy"] += len(re.findall(r"^    \w+ = \d", code, re.MULTILINE))
        else:
            counts["in constants"] += sum(len(NUMBER.findall(value)) for value in constant.findall(code))
            counts["bare"] += sum(number not in PLAIN_NUMBERS for number in NUMBER.findall(constant.sub("", code)))
    return ", ".join(f"{count} {where}" for where, count in counts.items())


def main() -> int:
    if sys.argv[1:]:
        print(count_numbers([Path(word) for word in sys.argv[1:]]))
        return 0
    found = list(faults())
    print("\n".join(found) or "No cycle of files, and no English in the judging crates.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
