import pytest

from frameweave.frames import InputError, UsageError
from frameweave.stores.ingest import index_paths

NAMES = ["a.md", "b.txt", "drafts/c.md", "guide/a.md", "guide/drafts/d.md"]
INSTALLED = ["node_modules/x/README.md", "env/pyvenv.cfg", "env/a.md", "c/conda-meta/a.txt"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"include": "*.txt"}, ["b.txt"]),
        ({"include": ["guide", "*.txt"], "exclude": "drafts/"}, ["b.txt", "guide/a.md"]),
        ({"include": "./guide/*.md"}, ["guide/a.md"]),
        ({"exclude": ["/drafts", "a.*"]}, ["b.txt", "guide/drafts/d.md"]),
        ({"exclude": "guide/**"}, ["a.md", "b.txt", "drafts/c.md"]),
    ],
)
async def test_patterns_choose_files_and_drop_what_was_indexed(folder, options, kept):
    await folder.index(dict.fromkeys(NAMES, "text"))
    report = await folder.index(**options)
    assert (await folder.ids(), report.removed) == (kept, len(NAMES) - len(kept))
    assert report.ignored.keys() <= {"excluded", "not included"}


async def test_patterns_apply_to_paths_that_a_shell_has_listed(folder):
    folder.write(dict.fromkeys(NAMES, "text"))
    paths = [folder.path / name for name in ("a.md", "b.txt", "drafts")]
    await index_paths(folder.store, paths, exclude=["*.txt", "drafts/"])
    assert await folder.ids() == ["a.md"]


async def test_patterns_that_cannot_work_say_so(folder):
    with pytest.raises(InputError, match=r"everything was passed over \(1 not included\)"):
        await folder.index({"a.md": "text"}, include="*.rst")
    for pattern in ("", "#notes", "a\\"):
        with pytest.raises(UsageError, match="is not a pattern"):
            await folder.index(exclude=[pattern])


async def test_installed_packages_are_passed_over_unless_asked_for(folder):
    report = await folder.index(dict.fromkeys([*INSTALLED, "venv/a.md", ".github/a.md"], "text"))
    assert await folder.ids() == ["venv/a.md"]
    assert report.ignored == {"hidden": 1, "installed packages": 3}
    await folder.index(include=["node_modules/x", ".github"])
    assert await folder.ids() == [".github/a.md", "node_modules/x/README.md"]


async def test_a_link_does_not_bring_in_what_is_hidden_or_excluded(folder):
    targets = [".env", ".private/a.md", "drafts/a.md"]
    for number, target in enumerate(targets):
        (folder.path / f"{number}.txt").symlink_to(target)
    report = await folder.index(dict.fromkeys([*targets, "a.md"], "text"), exclude="drafts")
    assert (await folder.ids(), report.ignored) == (["a.md"], {"excluded": 2, "hidden": 4})


async def test_other_formats_are_counted_by_extension(folder):
    report = await folder.index(dict.fromkeys(["a.md", "a.doc", "a.png", "b.PNG", "data"], "x"))
    assert list(report.other_formats.items()) == [(".png", 2), (".doc", 1), ("no extension", 1)]
