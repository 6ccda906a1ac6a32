"""The formats of images and of existing records. Signatures are tried in this order."""

from recordbeam.formats.format import IMAGE_OPTIONS, TEXT_OPTIONS, Format
from recordbeam.images import kinds

IMAGE_FORMATS = (
    Format(
        "recordio",
        "recordio:RecordIOReader",
        (".pbr", ".rec", ".recordio"),
        rb"\x0a\x23\xd7\xce",
        (),
        "RecordIO-protobuf or MXNet's .rec, to merge, reshard, split or shuffle.",
    ),
    Format(
        "images",
        "images.folders:FolderReader",
        kinds.EXTENSIONS,
        kinds.SIGNATURE,
        IMAGE_OPTIONS,
        "Images, in one folder for each class.",
    ),
    Format(
        "lst",
        "images.lists:ListReader",
        (".lst",),
        None,
        (*IMAGE_OPTIONS, *TEXT_OPTIONS),
        "im2rec's list of images: id, labels and path. A second INPUT may be their folder.",
    ),
)
