"""A thick sample, as a deck describes it."""

from typing import NamedTuple

from bmcfit.experiments.energy.scope import Value


class Disc(NamedTuple):
    """A disc and the beam on its axis. Radii are in units of the disc's depth."""

    radius: float
    beam_radius: float


class Conditions(NamedTuple):
    """What samples have in common if one call of the model's quadrature serves them all."""

    fractions: tuple[tuple[str, float], ...]
    """Each nuclide, with its atom fraction."""
    temperature: Value
    """The effective one, in K."""
    energy_scale: Value = 1.0


class Sample(NamedTuple):
    """Its factor multiplies the dilute value of what is measured.

    That is F for a transmission, F R for the self-indication of a `reaction`, and Fc for the yield
    of that reaction in a `disc`.
    """

    conditions: Conditions
    thickness: float
    thickness_scale: Value
    """The product of these two is in atoms/barn."""
    reaction: str | None = None
    disc: Disc | None = None
    indicator: float = 0.0
    """The thickness of a self-indication's indicator in atoms/barn, which is 0 for a thin one."""


def error_name(nuclide: str) -> str:
    """The unit normal by which all of a nuclide's ln F and ln R move with their uncertainty."""
    return f"{nuclide}.self_shielding_error"


def energy_loss_name(nuclide: str) -> str:
    """The unit normal by which the multiple scattering in a disc moves with its uncertainty."""
    return f"{nuclide}.energy_loss_error"


def error_names(nuclide: str, has_disc: bool) -> list[str]:
    return [error_name(nuclide), *[energy_loss_name(nuclide)] * has_disc]
