"""Telling images from other files, without Pillow."""

import re

SNIFF_BYTES = 16
# By Pillow's name for the format.
SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF[\s\S]{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM[\s\S]{4}\0{4}",
    "PPM": rb"P[56][\r\n]",
}
SIGNATURE = b"|".join(b"(%s)" % signature for signature in SIGNATURES.values())
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif"),
    *(".tif", ".tiff", ".bmp", ".ppm", ".pgm"),
)
# These are photographs too, so one must be a bad row rather than be passed over.
EXTENSIONS_REFUSED = (".heic", ".heif", ".avif", ".jxl")
_MATCH = re.compile(SIGNATURE).match


def format_of(data: bytes) -> str | None:
    """The format that the first bytes show."""
    found = _MATCH(data)
    return list(SIGNATURES)[(found.lastindex or 1) - 1] if found else None


def has_image_name(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS + EXTENSIONS_REFUSED)
