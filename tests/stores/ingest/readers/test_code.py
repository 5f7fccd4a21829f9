import pytest

from frameweave.cli import main
from frameweave.stores.ingest import index_paths
from frameweave.stores.ingest.formats import LANGUAGES
from frameweave.stores.ingest.readers import code

PYTHON = '''\
import os

# Why it is cached.
@cache(
    size=2,
)
def load(
    path,
):
    text = """
def not_this():
"""
# A comment in the margin.
    return text

LIMIT = (1, 2)

class Reader(Base):
    def read(self): ...

try:
    print({})
finally:
    pass
'''


async def sections(folder, name, text):
    folder.write({name: text})
    await index_paths(folder.store, folder.path, code=True)
    hits, lines = await folder.hits(), text.split("\n")
    for hit in hits:
        assert hit.text == "\n".join(lines[hit.start_line - 1 : hit.end_line])
    return [(" > ".join(hit.path[1:]), hit.start_line, hit.end_line) for hit in hits]


async def test_a_definition_is_one_passage_with_what_stands_above_it(folder):
    assert await sections(folder, "a.py", PYTHON) == [
        ("", 1, 1),
        ("load()", 3, 14),
        ("", 16, 16),
        ("Reader", 18, 19),
        ("", 21, 24),
    ]


@pytest.mark.parametrize(
    ("suffix", "first", "other", "second", "titles"),
    [
        ("js", "/* a\nclass X {} */\nexport async function a() {\n}", "it('x', () => {\n});",
         "const b = (\n  x,\n) => x;", "a() b()"),
        ("ts", "export interface A {\n}", "const n = (1 + 2);", "export type B = A[];", "A B"),
        ("go", "// Doc.\nfunc (s *S) A() {\n}", "var x = `\nfunc no() {}\n`",
         "type B struct {\n}", "A() B"),
        ("rs", "/// Doc.\n#[inline]\npub(crate) fn a<T>()\nwhere\n    T: X,\n{\n}", "use a::b;",
         "impl<T> Show for B<T> {\n}", "a() Show for B<T>"),
        ("c", "static int\na(void)\n{\nout:\n  return 1;\n}", "int declared(void);",
         "struct b *make(int n) {\n}", "a() make()"),
        ("java", "@Deprecated\npublic final class A {\n}", "import a.b;", "enum B { X }", "A B"),
        ("rb", "def a?\n  1\nend", "require 'x'", "module B\nend", "a?() B"),
        ("sh", "a() {\n  ls /*\n}", "echo done", "function b {\n  :\n}", "a() b()"),
    ],
)  # fmt: skip
async def test_other_languages(folder, suffix, first, other, second, titles):
    text = f"{first}\n\n{other}\n\n{second}\n"
    found = await sections(folder, f"a.{suffix}", text)
    assert f"{found[0][0]}{found[1][0]} {found[2][0]}" == titles
    assert (found[0][1:], found[2][2]) == ((1, first.count("\n") + 1), text.count("\n"))


async def test_a_long_class_is_split_at_its_methods(folder):
    body = "    step();\n" * 70
    text = f"class A {{\n  int n;\n\n  void a() {{\n{body}  }}\n\n  int b() {{\n{body}  }}\n}}\n"
    found = await sections(folder, "A.java", text)
    assert found == [("A", 1, 2), ("A > a()", 4, 75), ("A > b()", 77, 148)]


async def test_minified_code_is_skipped(folder):
    folder.write({"a.js": "var a=1;" * 1000})
    (note,) = (await index_paths(folder.store, folder.path, code=True)).reasons
    assert "minified" in note.reason


@pytest.mark.parametrize(
    ("asked", "added"),
    [(["."], 1), ([".", "--code"], 3), ([".", "--include", "*.py"], 1), (["a.py", "b.go"], 2)],
)
def test_code_is_read_on_request(tmp_path, monkeypatch, capsys, asked, added):
    monkeypatch.chdir(tmp_path)
    for name in "a.py", "b.go", "c.md":
        (tmp_path / name).write_text("x = 1\n")
    assert main(["index", *asked, "--db", "a.db"]) == 0
    assert capsys.readouterr().out.startswith(f"{added} added")


def test_pygments_knows_every_language():
    for language in set(LANGUAGES.values()):
        assert code._without_prose("a\n\nb\n", code._lexer(language)).count("\n") == 3
