"""Builds the manual and the API reference into build/site. A broken link fails the build.

    uv run --group docs python build_site.py

Links are written to work in the repository. Pages are gathered into one folder first, with their
links pointed at the site's own pages.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import griffe

from frameweave.cli import _app

ROOT = Path(__file__).parent.resolve()
DOCS = ROOT / "docs"
PAGES = ROOT / "build/pages"
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
MOVED = {
    ROOT / "README.md": "index.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    **{path: f"examples.md#{path.stem}" for path in EXAMPLES},
}
"""The place in the site of each file that is not under docs/."""

LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
COMMENT = re.compile(r"<!--.*?-->")
PINNED = re.compile(r"^(frameweave[\w.]*)\.(\w+)(\(.*\))?$((?:\n  \..*)*)", re.MULTILINE)


def written_pages():
    for path in [*DOCS.rglob("*.md"), *(path for path in MOVED if path.suffix == ".md")]:
        place = MOVED.get(path) or str(path.relative_to(DOCS))
        yield place, relinked(path, DOCS / place)


def relinked(path, new_path):
    def in_site(link):
        target = (path.parent / link[0]).resolve()
        if target not in MOVED and not (target.is_relative_to(DOCS) and target.exists()):
            sys.exit(f"{path.name} links to {link[0]}, which is not part of the site")
        return os.path.relpath(DOCS / MOVED.get(target, target), new_path.parent)

    return LINK.sub(in_site, COMMENT.sub("", path.read_text("utf-8")))


def examples_page():
    listings = (f"## {path.stem}\n\n```python\n{path.read_text('utf-8')}```" for path in EXAMPLES)
    return "\n\n".join(["# Examples", "These are the files of `examples/`.", *listings])


def public_names():
    """For each package and name: whether users call it, and its members. Tests pin this list."""
    packages = defaultdict(dict)
    surface = (ROOT / "tests/surface.txt").read_text("utf-8")
    for package, name, signature, members in PINNED.findall(surface):
        pinned = bool(signature), re.findall(r"\n  \.(\w+)", members)
        packages[package].setdefault(name, pinned)  # A later line may pin the name's defaults.
    return packages


class PlainSignatures(griffe.Extension):
    """Shows a struct's fields as its signature, inherited options, and constants by their value."""

    def on_class(self, *, cls, **_):
        family = [*reversed(cls.mro()), cls]
        if any(base.canonical_path == "msgspec.Struct" for each in family for base in each.bases):
            fields = [field for each in family for field in fields_of(each)]
            fields.sort(key=lambda field: field.kind is griffe.ParameterKind.keyword_only)
            parameters = griffe.Parameters(griffe.Parameter("self"), *fields)
            cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
        elif (init := cls.inherited_members.get("__init__")) and init.docstring and cls.docstring:
            cls.docstring.value += f"\n\n{init.docstring.value}"

    def on_function(self, *, func, **_):
        for parameter in func.parameters:
            if isinstance(parameter.default, griffe.ExprName) and parameter.default.name.isupper():
                with suppress(KeyError):  # The constant is another library's.
                    parameter.default = func.modules_collection[
                        parameter.default.canonical_path
                    ].value


def fields_of(struct):
    kinds = griffe.ParameterKind
    kind = kinds.keyword_only if "kw_only" in struct.keywords else kinds.positional_or_keyword
    for name, field in struct.members.items():
        if "instance-attribute" in field.labels and field.annotation:
            yield griffe.Parameter(
                name, annotation=field.annotation, default=field.value, kind=kind
            )


def is_listed(member, pinned):
    """A field or a constant gets its own heading only if there is something to say of it."""
    if member.name.startswith("_"):
        return False
    if "class-attribute" in member.labels and not member.name.isupper():
        return member.has_docstring
    return member.name in pinned or (member.is_attribute and member.has_docstring)


def entry(path, definition, called, pinned):
    """Asks mkdocstrings for one name, without the members that are not public."""
    members = [name for name, each in definition.members.items() if is_listed(each, pinned)]
    options = {"members": members, "merge_init_into_class": called}
    return f"::: {path}\n    options: {json.dumps(options)}"


def reference_pages():
    """A name that several packages export is described in the first, and linked from the rest."""
    modules, homes = griffe.load("frameweave", resolve_aliases=True).modules_collection, {}
    for package, names in public_names().items():
        module, own, linked = modules[package], [], []
        for name in (name for name in names if not module[name].is_module):
            path = f"{package}.{name}"
            if (home := homes.setdefault(module[name].canonical_path, path)) == path:
                own.append(entry(path, module[name], *names[name]))
            else:
                linked.append(f"[`{name}`][{home}]")
        also = [f"Also exported here: {', '.join(linked)}."] if linked else []
        parts = [f"# {package}", module.docstring.value, *also, *own]
        yield f"api/{package}.md", "\n\n".join(parts)


def main():
    pages = dict([*written_pages(), *reference_pages()])
    pages |= {"examples.md": examples_page(), "commands.md": _app().generate_docs()}
    menu = str(tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"])
    if unlisted := [place for place in pages if repr(place) not in menu]:
        sys.exit(f"Add to the nav in zensical.toml: {', '.join(unlisted)}")
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(DOCS / "images", PAGES / "images")
    for place, text in pages.items():
        (PAGES / place).parent.mkdir(exist_ok=True)
        (PAGES / place).write_text(text, "utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.run(command, cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
