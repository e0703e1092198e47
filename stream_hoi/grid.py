"""The patch grid that every frame is laid on.

A frame is scaled until its long side fills the canvas and sits in the top-left corner. Only the
patches it covers are computed, so a 16:9 frame costs 336 tokens instead of 576. Inside the model,
boxes are fractions of the canvas.
"""

PATCH = 32
"""Side of a patch, in pixels."""

GRID = 24
"""Side of the canvas, in patches."""

CANVAS = PATCH * GRID
"""Side of the canvas, in pixels."""

PATCH_BYTES = PATCH * PATCH * 3

MIN_ROWS = 4
"""A thinner frame is padded to this many rows or columns, so there are always enough regions."""

FLOW = 128
"""Side of the canvas that optical flow is laid on, in pixels."""

NO_PATCH = -1
"""The position of a patch that only pads a batch."""
