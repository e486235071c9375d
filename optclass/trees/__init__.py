"""Decision trees that see each row once, for data larger than memory."""

from optclass.trees.base import StreamingTree
from optclass.trees.ice import ICEClassifier
from optclass.trees.iimdt import IIMDTClassifier
from optclass.trees.incremental import IncrementalTreeClassifier

__all__ = ["ICEClassifier", "IIMDTClassifier", "IncrementalTreeClassifier", "StreamingTree"]
