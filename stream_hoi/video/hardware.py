"""NVDEC, the video decoder in an NVIDIA GPU."""

import os
from functools import cache

import av
from av.codec.hwaccel import HWAccel


def nvdec() -> HWAccel | None:
    """How to decode cameras on the GPU, or None. A codec that it lacks is decoded on the CPU.

    All cameras share the GPU's primary context, since one of their own takes hundreds of MB.
    FFmpeg refuses that context if another library has set it up, so ask before an engine loads.
    """
    return probe[0] if (probe := _probe()) else None


@cache
def _probe() -> tuple[HWAccel, av.CodecContext] | None:
    """The settings, and a decoder that is kept only to hold the primary context.

    The driver destroys a context that nobody holds. The engine would then make it anew, with
    flags that FFmpeg may refuse.
    """
    if os.environ.get("STREAM_HOI_NVDEC") == "0":
        return None
    settings = HWAccel("cuda", allow_software_fallback=True, options={"primary_ctx": "1"})
    try:
        return settings, av.CodecContext.create("h264", "r", hwaccel=settings)
    except (av.FFmpegError, ValueError):
        return None
