"""PyTorch on accel: a data loader, and one copy of a model's weights for every process."""

from ._loader import DataLoader
from ._weights import Attachment, attach, publish

__all__ = ["Attachment", "DataLoader", "attach", "publish"]
