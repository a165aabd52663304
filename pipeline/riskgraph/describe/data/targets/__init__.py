"""The kinds of target. To add one, write a `TargetKind` and list it here."""

from riskgraph.describe.data.targets.base import KINDS, GivenTarget, TargetKind, Truth
from riskgraph.describe.data.targets.several import SEVERAL_LABELS, SEVERAL_NUMBERS
from riskgraph.describe.data.targets.single import CLASSES, DENSITY, NUMBERS
from riskgraph.describe.data.targets.survival import SURVIVAL

__all__ = ["CLASSES", "DENSITY", "KINDS", "NUMBERS", "SEVERAL_LABELS", "SEVERAL_NUMBERS", "SURVIVAL"]
__all__ += ["GivenTarget", "TargetKind", "Truth"]

KINDS |= {kind.name: kind for kind in (CLASSES, NUMBERS, DENSITY, SEVERAL_NUMBERS, SEVERAL_LABELS, SURVIVAL)}
