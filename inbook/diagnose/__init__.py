"""What `inbook.watch` records, and what a detector of your own reads and returns."""

from inbook.diagnose.record import Curve, Finding, LayerFigures, Place, Record, Sample

__all__ = ["Curve", "Finding", "LayerFigures", "Place", "Record", "Sample"]
