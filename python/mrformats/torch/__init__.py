"""Any format as a PyTorch dataset: sharded, shuffled and resumable."""

from .._optional import require

require("torch", "torch")

from .dataset import RecordDataset as RecordDataset  # noqa: E402
