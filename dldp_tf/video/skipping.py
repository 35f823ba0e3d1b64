"""Spares a decoder the frames that are not wanted and that no wanted frame is built from."""

from collections.abc import Callable, Iterable, Iterator

import av

_MOST_HELD = 600  # packets
# For H.264 and H.265: where the MP4-style record states the size of a unit's length, and the types of an IDR picture.
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}
_IDR_TYPES = {"h264": (5,), "hevc": (19, 20)}


def can_skip(decoder: av.VideoCodecContext) -> bool:
    record = decoder.extradata or b""
    if decoder.name not in _IDR_TYPES or len(record) <= _LENGTH_SIZE_AT[decoder.name] or record[0] != 1:
        return False
    # With several temporal layers, a higher one may refer to a frame that is marked as unreferenced.
    return decoder.name != "hevc" or record[21] >> 3 & 7 == 1


def needed_packets(
    packets: Iterable[av.Packet], decoder: av.VideoCodecContext, is_wanted: Callable[[av.Packet], bool]
) -> Iterator[tuple[av.Packet, bool]]:
    """Packets, each with whether it is wanted for itself. If not, it needs decoding only if others refer to it.

    Nothing after an IDR picture refers to anything before it, so the unwanted packets that lead up to one are dropped.
    """
    held: list[av.Packet] = []
    for packet in packets:
        if _is_idr(packet, decoder):
            held = [earlier for earlier in held if _is_idr(earlier, decoder)]  # They may carry new parameters.
        wanted = is_wanted(packet)
        if wanted or len(held) == _MOST_HELD:
            yield from ((earlier, False) for earlier in held)
            yield packet, wanted
            held = []
        else:
            held.append(packet)


def _is_idr(packet: av.Packet, decoder: av.VideoCodecContext) -> bool:
    """Other key frames may be followed by frames that refer past them."""
    data, start = bytes(packet) if packet.is_keyframe else b"", 0
    length_size = ((decoder.extradata or b"")[_LENGTH_SIZE_AT[decoder.name]] & 3) + 1
    while start + length_size < len(data):
        header = data[start + length_size]
        if (header & 31 if decoder.name == "h264" else header >> 1 & 63) in _IDR_TYPES[decoder.name]:
            return True
        start += length_size + int.from_bytes(data[start : start + length_size])
    return False
