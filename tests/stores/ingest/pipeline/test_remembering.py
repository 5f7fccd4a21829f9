"""A later run keeps to the files and fields that earlier runs chose."""

import anyio
import pytest

from frameweave.frames import InputError
from frameweave.stores.ingest import index_paths

FILES = {
    "hr/staff.csv": "id,role,salary,email\ne1,cook,48213,hush\n",
    "hr/drafts/plan.md": "layoffs",
    "guide.md": "welcome",
    "tool.py": "def sharpen(): ...",
}
PRIVATE = "48213 layoffs"


@pytest.fixture(params=["sqlite", "postgres"])
def address(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else ":memory:"


@pytest.mark.parametrize("later", ["", "hr", "hr/staff.csv", ".."])
async def test_exclusions_hold_however_the_files_are_reached(folder, later):
    first = await folder.index(FILES, exclude_fields="salary", exclude="/hr/drafts")
    report = await index_paths(folder.store, folder.path / later)
    assert (await folder.found(PRIVATE), await folder.found("cook")) == ([], ["e1"])
    assert first.remembered == {}
    assert report.remembered == {"exclude": ("/hr/drafts",), "exclude_fields": ("salary",)}


async def test_exclusions_add_up_until_they_are_reset(folder):
    await folder.index(FILES, exclude_fields="salary", exclude="drafts/")
    report = await folder.index(exclude_fields="email", exclude="guide.md")
    assert await folder.found(f"{PRIVATE} hush welcome") == []
    assert report.remembered == {"exclude": ("drafts/",), "exclude_fields": ("salary",)}
    await folder.index(exclude_fields="email", reset=True)
    assert (await folder.index()).remembered == {"exclude_fields": ("email",)}
    assert (len(await folder.found(PRIVATE)), await folder.found("hush")) == (2, [])


async def test_other_options_hold_until_they_are_replaced(folder):
    files = FILES | {"pl.txt": "Łódź".encode("cp1250")}
    await folder.index(files, code=True, encoding="cp1250", language="en", search_fields="role")
    again = await folder.index()
    assert (again.unchanged, again.warnings, again.remembered["code"]) == (5, (), ())
    await index_paths(folder.store, folder.path / "hr", include="*.csv")
    await folder.index(include="*.md")
    await folder.index()
    assert await folder.ids() == ["guide.md", "hr/drafts/plan.md"]


async def test_folders_that_share_an_index_keep_their_own_options(folder):
    folder.write({"a/x.csv": "id,pay\na,11\n", "a/x.md": "x", "ab/y.csv": "id,pay\nb,22\n"})
    a, ab = folder.path / "a", folder.path / "ab"
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: index_paths(folder.store, a, include="*.md"))
        group.start_soon(lambda: index_paths(folder.store, ab, exclude_fields="pay"))
    assert (await index_paths(folder.store, [a, ab])).unchanged == 2
    await index_paths(folder.store, a, reset=True)
    await index_paths(folder.store, ab)
    assert await folder.found("11 22") == ["a"]


async def test_options_go_with_a_folder_that_has_moved(folder):
    await folder.index(FILES, exclude_fields="salary", exclude="drafts/")
    folder.path = folder.path.rename(folder.path.with_name("moved"))
    for _ in range(2):
        assert (await folder.index()).ignored["excluded"] == 1
        assert (await folder.ids(), await folder.found(PRIVATE)) == (["e1", "guide.md"], [])


async def test_options_are_kept_by_a_run_that_is_cut_short_but_not_by_one_that_is_refused(folder):
    with pytest.raises(InputError, match="nothing to index"):
        await folder.index(FILES, include="*.rst")
    with pytest.raises(ZeroDivisionError):
        await folder.index(exclude_fields="salary", on_progress=lambda _: 1 / 0)
    assert (await folder.index()).remembered == {"exclude_fields": ("salary",)}


async def test_naming_an_excluded_file_says_why_it_is_left_out(folder):
    await folder.index(FILES, exclude="drafts/")
    with pytest.raises(InputError, match=r"1 excluded.*remembers --exclude drafts/ .*--reset"):
        await index_paths(folder.store, folder.path / "hr/drafts/plan.md")
