"""The units that decks, tables and EXFOR entries may use, and their conversion."""

from bmcfit.errors import InputError

SAME_ENERGY = 1e-9
"""Energies that differ by this fraction are the same one, written in two units."""
POWERS_OF_TEN = {
    "eV": {"eV": 0, "keV": 3, "MeV": 6, "GeV": 9, "meV": -3, "milli-eV": -3, "micro-eV": -6},
    "b": {
        **{"b": 0, "barn": 0, "barns": 0, "kb": 3},
        **{"mb": -3, "mbarn": -3, "mbarns": -3, "millibarn": -3, "millibarns": -3},
        **{"µb": -6, "ub": -6, "µbarn": -6, "microbarn": -6, "micro-b": -6, "nb": -9, "pb": -12},
    },
    "atoms/b": {"atoms/b": 0, "atoms/barn": 0, "at/b": 0, "at/barn": 0, "1/b": 0},
    "fm": {"fm": 0, "cm": 13},
    "cm": {"cm": 0, "mm": -1, "m": 2, "µm": -4, "um": -4},
    "µs": {"µs": 0, "μs": 0, "us": 0, "ns": -3, "ms": 3, "s": 6},
    "K": {"K": 0, "kelvin": 0},
    "1/MeV": {"1/MeV": 0, "/MeV": 0, "1/keV": 3, "1/eV": 6},
    "relative": {"%": -2, "percent": -2, "per-cent": -2, "pct": -2, "relative": 0},
    "": {"": 0, "-": 0, "1": 0, "no-dim": 0, "dimensionless": 0},
}
"""For each unit that bmcfit works in, the symbols that convert to it."""

_USUAL_IN_COLUMNS = {
    "eV": "eV, keV or MeV",
    "b": "b or mb",
    "atoms/b": "atoms/b",
    "": "a pure number",
    "relative": "% or relative",
}
"""No column holds a length, so the `cm` of `E_cm` is no unit."""
_BASES = {symbol.casefold(): base for base in _USUAL_IN_COLUMNS for symbol in POWERS_OF_TEN[base]}


def readings(symbol: str, base: str) -> dict[str, int]:
    """The symbols of `base` that `symbol` may stand for, in any letter case, with their powers.

    Only `mev` and the like have two: MeV and then meV.
    """
    powers = POWERS_OF_TEN[base]
    if symbol in powers:
        return {symbol: powers[symbol]}
    return {each: power for each, power in powers.items() if each.casefold() == symbol.casefold()}


def dimension(unit: str) -> str | None:
    """Which of eV, b, atoms/b, "" and relative a column's unit converts to, if any."""
    return _BASES.get(unit.casefold())


def kelvin_at_zero(unit: str) -> float | None:
    """What to add to a column of temperatures for K, if its unit is the kelvin or Celsius's."""
    symbol = unit.casefold().removeprefix("deg").lstrip("°-_. ")
    return {"k": 0.0, "kelvin": 0.0, "c": 273.15, "celsius": 273.15}.get(symbol)


def scale(unit: str, base: str) -> float:
    """The factor from a column's `unit` to `base`. `MEV` is MeV, as it is in EXFOR."""
    if dimension(unit) != base:
        found = f"has the unit {unit!r}" if unit else "has no unit"
        raise InputError(f"{found}, where {_USUAL_IN_COLUMNS[base]} is needed")
    return float(f"1e{max(readings(unit, base).values())}")
