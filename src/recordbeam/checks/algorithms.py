"""What each of SageMaker's built-in algorithms takes, as data. docs/sagemaker.md lists it.

All but XGBoost are closed source, so a rule is an ERROR only where AWS documents it or the result
could not be a model. What is merely likely is a WARNING.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

PROTOBUF = "application/x-recordio-protobuf"
IMAGES = "application/x-recordio"
ERROR, WARNING = "error", "warning"
WHOLE, SHARDED = "FullyReplicated", "ShardedByS3Key"
OBJECTIVES = ("binary", "multiclass", "regression")


@dataclass(frozen=True, slots=True)
class Measured:
    """A hyperparameter's value that comes from the data: a key of `rules._measures`."""

    name: str


Settings = Mapping[str, str | int | Measured]
WIDTH, ROWS, CLASSES = Measured("width"), Measured("rows"), Measured("classes")
BATCH = Measured("batch")


@dataclass(frozen=True, kw_only=True)
class Rules:
    """A field that holds ERROR, WARNING or None says how its fault counts."""

    channels: Mapping[str, str]  # The names that it reads, and how to distribute each.
    needs: tuple[str, ...] = ("train",)
    content_type: str = PROTOBUF
    one_shard: bool = False

    features: tuple[str, ...] = ("values",)
    dtype: str = "float32"
    other_dtype: str | None = WARNING
    ragged: str | None = ERROR
    sparse: str | None = None
    nan: str | None = ERROR
    not_counts: str | None = None  # Negative or fractional values.
    empty_rows: str | None = None
    empty_rows_reason: str = ""
    greatest_width: int | None = None

    labels: str | None = None  # target, anomaly, classes or boxes.
    objectives: Mapping[str, Settings] = field(default_factory=dict)
    other_class_ids: str = ERROR  # Classes that are not numbered from 0.
    class_range: tuple[int, int] | None = None

    hyperparameters: Settings = field(default_factory=lambda: {"feature_dim": WIDTH})
    choose: tuple[str, ...] = ()  # Required hyperparameters that the data does not decide.
    note: str = ""


_NO_WORDS = "a document without words adds nothing"

RULES: Mapping[str, Rules] = {
    "linear-learner": Rules(
        channels={"train": WHOLE, "validation": WHOLE, "test": WHOLE},
        other_dtype=ERROR,
        sparse=WARNING,
        labels="target",
        objectives={
            "binary": {"predictor_type": "binary_classifier"},
            "multiclass": {"predictor_type": "multiclass_classifier", "num_classes": CLASSES},
            "regression": {"predictor_type": "regressor"},
        },
        class_range=(3, 1_000_000),
    ),
    "factorization-machines": Rules(
        channels={"train": WHOLE, "test": WHOLE},
        other_dtype=ERROR,
        labels="target",
        objectives={
            "binary": {"predictor_type": "binary_classifier"},
            "regression": {"predictor_type": "regressor"},
        },
        other_class_ids=WARNING,
        choose=("num_factors",),
    ),
    "kmeans": Rules(channels={"train": SHARDED, "test": WHOLE}, sparse=WARNING, choose=("k",)),
    "pca": Rules(
        channels={"train": WHOLE, "test": WHOLE},
        hyperparameters={"feature_dim": WIDTH, "mini_batch_size": BATCH},
        choose=("num_components",),
    ),
    "knn": Rules(
        channels={"train": WHOLE, "test": WHOLE},
        labels="target",
        objectives={
            "binary": {"predictor_type": "classifier"},
            "multiclass": {"predictor_type": "classifier"},
            "regression": {"predictor_type": "regressor"},
        },
        other_class_ids=WARNING,
        hyperparameters={"feature_dim": WIDTH, "sample_size": ROWS},
        choose=("k",),
    ),
    "randomcutforest": Rules(
        channels={"train": SHARDED, "test": WHOLE}, greatest_width=10_000, labels="anomaly"
    ),
    "lda": Rules(
        channels={"train": WHOLE, "test": WHOLE},
        not_counts=WARNING,
        empty_rows=WARNING,
        empty_rows_reason=_NO_WORDS,
        hyperparameters={"feature_dim": WIDTH, "mini_batch_size": ROWS},
        choose=("num_topics",),
        note="Train on one instance.",
    ),
    "ntm": Rules(
        channels={"train": WHOLE, "validation": WHOLE, "test": WHOLE},
        not_counts=WARNING,
        empty_rows=WARNING,
        empty_rows_reason=_NO_WORDS,
        greatest_width=1_000_000,
        choose=("num_topics",),
    ),
    "seq2seq": Rules(
        channels={"train": WHOLE, "validation": WHOLE},
        needs=("train", "validation"),
        features=("source", "target"),
        dtype="int32",
        other_dtype=ERROR,
        ragged=None,
        sparse=ERROR,
        not_counts=ERROR,
        empty_rows=WARNING,
        empty_rows_reason="a sentence without tokens adds nothing",
        hyperparameters={
            "max_seq_len_source": Measured("source"),
            "max_seq_len_target": Measured("target"),
        },
        note="Add a vocab channel with vocab.src.json and vocab.trg.json. Ids 0 to 3 are reserved.",
    ),
    "xgboost": Rules(
        channels={"train": WHOLE, "validation": WHOLE},
        other_dtype=None,
        nan=None,
        empty_rows=WARNING,
        empty_rows_reason="the container's newer, pure-Python reader fails on them",
        labels="target",
        objectives={
            "binary": {"objective": "binary:logistic"},
            "multiclass": {"objective": "multi:softprob", "num_class": CLASSES},
            "regression": {"objective": "reg:squarederror"},
        },
        hyperparameters={},
        choose=("num_round",),
    ),
    "image-classification": Rules(
        channels={"train": WHOLE, "validation": WHOLE},
        needs=("train", "validation"),
        content_type=IMAGES,
        one_shard=True,
        features=(),
        labels="classes",
        hyperparameters={"num_classes": CLASSES, "num_training_samples": ROWS},
        note="No image may be smaller than image_shape.",
    ),
    "object-detection": Rules(
        channels={"train": WHOLE, "validation": WHOLE},
        needs=("train", "validation"),
        content_type=IMAGES,
        one_shard=True,
        features=(),
        labels="boxes",
        hyperparameters={
            "num_classes": CLASSES,
            "num_training_samples": ROWS,
            "label_width": Measured("label_width"),
        },
    ),
}
