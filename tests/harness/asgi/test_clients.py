"""What each official client shows, talking to a real server."""

import pytest

LOOKUP = ["lookup", {}, '{"tenant":"acme"}']
OK = ["assistant", "ok"]


def slowly(attempt=1, rest="the end"):
    return [["reasoning", f"thought {attempt}"], ["assistant", f"attempt {attempt}, {rest}"]]


def test_text_and_reasoning_are_shown_as_they_are_written(page, controls):
    page.send("slowly")
    page.until("attempt 1")
    assert page.screen() == [["user", "slowly"], *slowly(rest="")]
    controls.open_gate()
    view = page.settled()
    assert (view.screen[1:], view.status, view.error) == (slowly(), "done", None)


def test_calls_keep_their_own_results_though_the_model_repeats_ids(page, controls):
    controls.open_gate()
    page.after("send", "lookup")
    view = page.after("send", "ship+lookup lookup")
    first = [["user", "lookup"], LOOKUP, OK]
    second = [["user", "ship+lookup lookup"], ["ship", {}, "shipped"], LOOKUP, LOOKUP, OK]
    assert view.screen == first + second
    reports = [report for report in view.progress if report["message"] == "looking"]
    assert len({report["toolCallId"] for report in reports}) == 3
    assert (reports[0]["done"], reports[0]["total"]) == (1, 2)


def test_a_reloaded_page_shows_the_same_and_carries_on(page, visit, controls):
    controls.open_gate()
    page.after("send", "hello", "aGk=")
    page.after("send", "refund")
    page.after("answer", False)
    shown = page.after("send", "lookup+crash slowly").screen
    assert shown[:3] == [["file", "aGk="], ["user", "hello"], ["assistant", "hello + image"]]

    reloaded = visit()
    assert reloaded.after("load").screen == shown
    assert reloaded.after("comeBack").screen == shown
    assert reloaded.after("send", "bye").screen == [*shown, ["user", "bye"], ["assistant", "bye"]]


@pytest.mark.parametrize(("answer", "result"), [(True, "refunded"), (False, "denied")])
@pytest.mark.parametrize("reload", [False, True])
def test_an_approval_is_asked_for_and_obeyed(page, visit, controls, answer, result, reload):
    view = page.after("send", "lookup refund+lookup")
    if reload:
        view = (page := visit()).after("load")
    assert (view.status, view.asked) == ("paused", [["refund", {}]])
    assert "refund" not in controls.ran

    view = page.after("answer", answer)
    assert view.screen[1:] == [LOOKUP, ["refund", {}, result], LOOKUP, OK]
    assert (view.status, view.asked, controls.ran.count("refund")) == ("done", [], answer)
    assert page.after("comeBack").screen == view.screen
    assert controls.ran.count("refund") == answer


def test_a_turn_pauses_again_and_a_sub_agents_call_is_named(page, controls):
    view = page.after("send", "refund clerk")
    while view.status == "paused":
        assert {name for name, _ in view.asked} == {"refund"}
        view = page.after("answer", True)
    clerk = ["clerk", {"prompt": "refund+refund"}, "ok"]
    assert view.screen[1:] == [["refund", {}, "refunded"], clerk, OK]
    assert controls.ran == ["refund"] * 3


def test_typed_output_arrives_as_data_and_the_agents_correction_is_not_shown(page):
    view = page.after("send", "transfer_to_form")
    assert view.output == {"solved": True}
    assert [row[0] for row in view.screen] == ["user", "transfer_to_form", "assistant", "assistant"]


def test_stopping_keeps_the_text_so_far_and_the_conversation_goes_on(page):
    page.send("slowly")
    page.until("attempt 1")
    assert page.stop() == {"stopped": True}
    view = page.settled()
    assert (view.screen[1:], view.status, view.error) == (slowly(rest=""), "interrupted", None)
    assert page.stop() == {"stopped": False}
    assert page.after("send", "hi").screen == [*view.screen, ["user", "hi"], ["assistant", "hi"]]


def test_stopping_answers_a_running_call(page, controls):
    page.send("ship")
    page.until("null")
    page.stop()
    assert page.settled().screen[1][2].startswith("Error (cancelled)")


def test_an_exceptions_text_reaches_a_client_only_if_the_host_wants(page, visit, server):
    view = page.after("send", "crash fail")
    assert (view.status, view.error) == ("failed", "model_error: the turn failed")
    hidden = ["crash", {}, "Error (tool_error): the tool gave no result"]
    assert view.screen[1:] == [hidden, ["assistant", "so far"]]
    assert visit().after("load").screen == view.screen

    (debug := visit(f"{server.url}/debug")).load()
    view = debug.after("comeBack")
    assert "hunter2" in view.error
    assert "hunter2" in view.screen[1][2]


def test_a_refusal_reaches_the_page_with_its_cause(page, visit):
    page.after("send", "refund")
    assert "waiting for approval" in visit().after("send", "hi").error


def test_a_message_can_be_edited_and_answered_again(page, visit, controls):
    page.after("send", "hi")
    page.after("send", "first")
    page.after("edit", "lookup")
    view = page.after("regenerate")
    assert view.screen == [["user", "hi"], ["assistant", "hi"], ["user", "lookup"], LOOKUP, OK]
    assert controls.ran == ["lookup", "lookup"]
    assert visit().after("load").screen == view.screen


def test_odd_text_stays_text(visit):
    page = visit(chat="a/b?c#d é/stream")
    view = page.after("send", "odd")
    assert view.screen[1][1][:-1] == "a\n\ndata: b\u2028"
    assert page.after("load").screen[1][1][:-1] == "a\n\ndata: b\u2028"


@pytest.mark.parametrize("protocol", ["ag-ui"])
def test_cancelling_an_interrupt_with_a_new_message_moves_on(page, controls):
    page.after("send", "refund")
    page.sendInstead("slowly")
    page.until("attempt 1")
    page.drop()
    controls.open_gate()
    view = page.after("comeBack")
    assert (view.screen[2:], view.status) == ([["user", "slowly"], *slowly()], "done")
    assert controls.ran == ["slowly"]
