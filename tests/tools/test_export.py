"""Schemas and results in the forms of the model APIs."""

import datetime
from pathlib import PurePosixPath

import pytest

from frameweave.frames import Citation, ErrorInfo, ToolResult, WrongTypeError
from frameweave.tools import ToolRouter, anthropic_tools, openai_tools, result_text, tool


@tool
def add(a: int, b: int = 1):
    """Add."""


def test_each_api_gets_its_own_shape():
    specs, schema = ToolRouter([add]).describe().tools, add.spec.parameters
    named = {"name": "add", "description": "Add."}
    assert openai_tools(specs) == [{"type": "function", "function": named | {"parameters": schema}}]
    assert openai_tools([add], api="responses") == [
        {"type": "function", **named, "parameters": schema, "strict": False}
    ]
    assert anthropic_tools(specs) == [named | {"input_schema": schema}]


def test_the_official_sdks_types_accept_the_exports():
    pydantic = pytest.importorskip("pydantic")
    chat = pytest.importorskip("openai.types.chat").ChatCompletionFunctionToolParam
    responses = pytest.importorskip("openai.types.responses").FunctionToolParam
    messages = pytest.importorskip("anthropic.types").ToolParam
    for kind, (exported,) in [
        (chat, openai_tools([add])),
        (responses, openai_tools([add], api="responses")),
        (messages, anthropic_tools([add])),
    ]:
        # Validation drops the keys that a type does not know.
        assert pydantic.TypeAdapter(kind).validate_python(exported).keys() == exported.keys()


def test_changing_an_export_does_not_change_the_tool():
    anthropic_tools([add])[0]["input_schema"]["required"].append("b")
    assert add.spec.parameters["required"] == ["a"]


@pytest.mark.parametrize("wrong", [ToolRouter([add]), [print]])
def test_only_tools_and_specs_are_exported(wrong):
    with pytest.raises(WrongTypeError, match=r"describe\(\)"):
        openai_tools(wrong)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('say "é"', 'say "é"'),
        (None, "null"),
        ({"on": datetime.date(2026, 1, 2), 1: PurePosixPath("é")}, '{"on":"2026-01-02","1":"é"}'),
        ([Citation("a", 1, 2, 3)], '[{"source":"a","start_line":1,"end_line":2,"page":3}]'),
    ],
)
def test_a_value_is_shown_as_text_or_json(value, text):
    assert result_text(ToolResult("c", value)) == text


def test_pydantic_and_numpy_values_are_json_too():
    model = pytest.importorskip("pydantic").create_model("Order", id=int)
    numbers = pytest.importorskip("numpy").arange(2)
    assert result_text(ToolResult("c", [model(id=1), numbers])) == '[{"id":1},[0,1]]'


def test_every_result_has_a_text_that_can_be_sent():
    loop = []
    loop.append(loop)
    assert result_text(ToolResult("c", error=ErrorInfo("busy", "later"))) == "Error (busy): later"
    assert result_text(ToolResult("c", "file \udcff")) == "file ?"
    for value in (object(), loop):
        assert result_text(ToolResult("c", value)).startswith("Error (tool_error): the tool ran")
