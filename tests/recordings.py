"""Audio in the containers that recorders and cameras write."""

import io
from types import SimpleNamespace

import av
import numpy as np
import soxr

CODECS = {
    **dict.fromkeys(["mp4", "m4a", "m4v", "mov", "3gp", "mkv", "flv", "ts", "aac"], "aac"),
    **dict.fromkeys(["mp3", "avi"], "libmp3lame"),
    **dict.fromkeys(["webm", "opus", "ogv"], "libopus"),
    **dict.fromkeys(["wmv", "wma"], "wmav2"),
    **dict.fromkeys(["m2ts", "ac3"], "ac3"),
    "mpg": "mp2",
}


def record(path, samples, codec=None, picture_seconds=0, streamed=False, **options):
    """Write 16 kHz samples, which may be frames by two channels, at 48 kHz. A picture's track comes first."""
    channels = np.ascontiguousarray(np.atleast_2d(soxr.resample(samples, 16_000, 48_000).T), np.float32)
    layout = "mono" if len(channels) == 1 else "stereo"
    content = io.BytesIO()
    pipe = SimpleNamespace(write=content.write, name=path.name)
    with av.open(pipe if streamed else str(path), "w", options=options) as container:
        if picture_seconds:
            picture = container.add_stream("flv" if path.suffix == ".flv" else "mpeg4", rate=5, width=16, height=16)
        sound = container.add_stream(codec or CODECS[path.suffix[1:]], rate=48_000, layout=layout, bit_rate=96_000)
        packets = []
        for _ in range(5 * picture_seconds):
            packets += picture.encode(av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p"))
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = 48_000, 0
        packets += [*sound.encode(frame), *sound.encode(None)]
        container.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    if streamed:
        path.write_bytes(content.getvalue())
    return path
