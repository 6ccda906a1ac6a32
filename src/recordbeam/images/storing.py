"""The bytes that a build stores for an image: always an upright, 8-bit RGB JPEG or PNG."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from recordbeam.images import pixels
from recordbeam.images.kinds import Stored

JPEG_EDGE = 65_500  # The longest that libjpeg writes.
_DARK = (
    "16-bit values are all below 4096, so the top 8 bits that are stored are black or nearly. "
    "Scale them to the full range first."
)


@dataclass(frozen=True)
class Storing:
    resize: int | None
    center_crop: bool
    quality: int

    def stored(self, data: bytes, *, encode: bool = True) -> Stored:
        """Without `encode` it gives no bytes, and is quicker, but refuses the same images."""
        image = pixels.opened(data)
        found = Stored(b"", pixels.stored_size(image), pixels.orientation_of(image))
        deep = pixels.is_deep(image, data)
        format = self._format(image, deep)
        if not format or not encode:
            pixels.load(image, (1, 1))
            pixels.as_rgb(image)
            return replace(found, content=data) if encode else found
        result = pixels.upright(image, self.resize, self.center_crop)
        out = io.BytesIO()
        result.info = {}  # A colour profile or EXIF would describe the original.
        result.save(out, format, quality=self.quality, compress_level=3)
        dark = deep and np.asarray(result).max() < 16
        return replace(found, content=out.getvalue(), notes=(_DARK,) if dark else ())

    def _format(self, image: Image.Image, deep: bool) -> str | None:
        """The format to encode it in, or None if its bytes can stay."""
        size = pixels.final_size(image.size, self.resize, self.center_crop)
        plain = image.format in ("JPEG", "PNG") and pixels.is_rgb(image) and not deep
        if plain and size == image.size and pixels.turn_of(image) is None:
            return None
        lossy = image.format == "JPEG" or min(size) != min(image.size)
        return "JPEG" if lossy and max(size) <= JPEG_EDGE else "PNG"
