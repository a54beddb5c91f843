"""However a reply is split, cut or damaged, it is read exactly or refused."""

import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldrdeploy.devices.contract import GlitchError
from ldrdeploy.devices.protocol import Conversation, Operation

payloads = st.binary(min_size=1, max_size=40)


class Playback:
    def __init__(self, data, step):
        self.pieces = (data[start : start + step] for start in range(0, len(data), step))

    def write(self, data, deadline):
        pass

    def read(self, deadline):
        return next(self.pieces, b"")

    def outcome(self):
        return 0, ""


def framed(payload):
    return b"LDR1" + struct.pack("<II", len(payload), zlib.adler32(payload)) + payload


def ask(data, step, length):
    return Conversation(Playback(data, step), "adb:a", "model").ask(Operation.INFER, length)


@given(payloads, st.text("LDR \n", max_size=12), st.integers(1, 20))
def test_a_whole_reply_is_read(payload, greeting, step):
    assert ask(greeting.encode() + framed(payload), step, len(payload)) == payload


@given(payloads, st.integers(0, 400), st.integers(0, 255), st.integers(1, 20))
def test_a_cut_or_changed_reply_is_refused(payload, place, flip, step):
    data = bytearray(framed(payload))
    place %= len(data)
    data[place] ^= flip
    with pytest.raises(GlitchError, match=r"adb:a: .*(junk|cut off)"):
        ask(bytes(data if flip else data[:place]), step, len(payload))
