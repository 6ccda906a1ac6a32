"""The bytes that a build stores for an image: always an upright, 8-bit RGB JPEG or PNG."""

from __future__ import annotations

import io
from dataclasses import dataclass

from PIL import Image

from recordbeam import limits
from recordbeam.images import pixels
from recordbeam.images.pixels import BadImageError

JPEG_EDGE = 65_500  # The longest that libjpeg writes.


@dataclass(frozen=True)
class Storing:
    """`check` and `stored` raise a BadImageError for the same images."""

    resize: int | None
    center_crop: bool
    quality: int

    def _format(self, image: Image.Image) -> str | None:
        """The format to encode it in, or None if its bytes can stay."""
        size = pixels.final_size(image.size, self.resize, self.center_crop)
        same = size == image.size
        if same and image.format in ("JPEG", "PNG") and pixels.is_rgb(image):
            if pixels.turn_of(image) is None:
                return None
        lossy = image.format == "JPEG" or min(size) != min(image.size)
        return "JPEG" if lossy and max(size) <= JPEG_EDGE else "PNG"

    def check(self, data: bytes) -> None:
        image = pixels.opened(data)
        self._format(image)
        pixels.load(image, (1, 1))
        pixels.as_rgb(image)

    def stored(self, data: bytes) -> bytes:
        image = pixels.opened(data)
        if not (format := self._format(image)):
            pixels.load(image, (1, 1))
            return data
        result, out = pixels.upright(image, self.resize, self.center_crop), io.BytesIO()
        result.info = {}  # A colour profile or EXIF would describe the original.
        result.save(out, format, quality=self.quality, compress_level=3)
        return out.getvalue()


def require_size(size: int) -> None:
    """Refuses a file, by its listed size, before it is read."""
    if size > limits.IMAGE_BYTES:
        raise BadImageError(f"has {size:,} bytes, more than the limit of {limits.IMAGE_BYTES:,}")
    if not size:
        raise BadImageError("is empty")
