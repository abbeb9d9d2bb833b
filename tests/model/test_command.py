from triage.model.command import fill_command


def test_a_word_that_is_only_an_empty_placeholder_is_left_out():
    words = ("run", "{fused}", "--x={fused}", "", "--device", "{device}", "{other}")
    assert fill_command(words, {"fused": "", "device": ""}) == ("run", "--x=", "", "--device", "", "{other}")
    assert fill_command(words[:3], {"fused": "--fused"}) == ("run", "--fused", "--x=--fused")
