from typing import get_args

from frameweave.combinators.nats import protocol


def test_message_tags_are_those_that_released_peers_send():
    def tags(union):
        return " ".join(message.__struct_config__.tag for message in get_args(union))

    assert tags(protocol.ToWorker) == "Ask Want Release Run Update Stop Ping Inquire"
    assert tags(protocol.ToCaller) == "Grant Full Refused Output Failed Pong Offer NoOffer"
