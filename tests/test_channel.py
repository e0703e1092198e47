from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import eventually
from stream_hoi.channel import Channel


def test_a_lossy_channel_keeps_the_newest_and_counts_the_rest():
    channel = Channel(2, lossy=True)
    for item in range(1, 6):
        channel.put(item)
    channel.close()
    assert (list(channel), channel.dropped) == ([4, 5], 3)


def test_a_full_channel_holds_the_sender_until_it_is_closed():
    channel = Channel(2)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(lambda: [channel.put(item) for item in "abc"])
        eventually(lambda: channel.full)
        channel.close()
    assert sending.result() == [True, True, False]


def test_an_error_comes_after_the_items_before_it():
    channel = Channel(2)
    channel.put("item")
    channel.close(ValueError("cause"))
    assert channel.get() == "item"
    with pytest.raises(ValueError, match="cause"):
        channel.get()
