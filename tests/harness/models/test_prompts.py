import pytest

from frameweave.frames import Message, ModelCall
from frameweave.harness.models.fixes import end_with_user
from frameweave.harness.models.prompts import instruct

pytestmark = pytest.mark.parametrize("role", ["system", "developer"])


def test_an_instruction_joins_the_prompt(role):
    call = instruct(ModelCall((Message(role, "Be brief."), Message("user", "Hi"))), "Use JSON.")
    assert call.messages == (Message(role, "Be brief.\n\nUse JSON."), Message("user", "Hi"))


def test_a_prompt_after_an_answer_is_not_the_users_turn(role):
    said = Message("user", "Hi"), Message("assistant", "Hello"), Message(role, "Be brief.")
    assert end_with_user(ModelCall(said)).messages[-1].role == "user"
