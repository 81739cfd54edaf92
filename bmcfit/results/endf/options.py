"""What the user asks of an ENDF-6 export."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError


class EndfOptions(NamedTuple):
    template: Sequence[Path] = ()
    covariance: str | None = None
    """mf33, mf32 or none."""
    no_cross_material: bool = False
    random: int | None = None
    seed: int | None = None
    nuclide: str | None = None
    energy_range: Sequence[float] | None = None
    """Its two ends in eV."""
    mat: Sequence[str] = ()
    """Each is a number, or as Ag-107=4726."""

    @property
    def kind(self) -> str:
        """Of the covariances that are written."""
        return self.covariance or ("none" if self.random else "mf33")

    def takes_all(self, nuclides: Collection[str]) -> bool:
        return self.nuclide not in nuclides and (self.nuclide or "").lower() == "all"

    def check(self) -> None:
        if self.random and self.kind != "none":
            raise InputError("random files have no --covariance, which would count it twice")
        if self.seed is not None and not self.random:
            raise InputError("--seed is for --random")
