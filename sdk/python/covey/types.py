"""Names for annotations."""

from covey._native import ObjectRef

__all__ = ["ObjectRef"]
