"""Which function a code object belongs to."""

from jitasm.naming.calibration import Landmark, calibrate
from jitasm.naming.functions import Function, function_of, nearest, record_name
from jitasm.naming.listing import Line, Listing, listing
from jitasm.naming.scripts import Layout, named

__all__ = [
    "Function",
    "Landmark",
    "Layout",
    "Line",
    "Listing",
    "calibrate",
    "function_of",
    "listing",
    "named",
    "nearest",
    "record_name",
]
