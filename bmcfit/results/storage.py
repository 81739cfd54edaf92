"""A result to and from its file.

A record is a group. Its numbers and words are attributes, its arrays and lists of names are
datasets, and a field that is None or an empty mapping is left out.
"""

import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bmcfit.errors import InputError, Position
from bmcfit.formats import hdf5, replacing
from bmcfit.formats.hdf5 import Hdf5Dataset, Hdf5Group
from bmcfit.results.record import Result

FORMAT = "bmcfit-result"
FORMAT_VERSION = 2
"""Version 1 has the same layout, but no checksum, `written_deck` or `axis`."""

_IN_OWN_UNITS = ("mean", "std", "mean_error", "std_error", "quantiles")
_COVARIANCES = ("covariance", "covariance_statistical", "covariance_systematic")


def encode(result: Result) -> bytes:
    """The bytes of the result's file."""
    fields = result._asdict()
    attributes = {"format": FORMAT, "format_version": FORMAT_VERSION}
    attributes |= {name: fields.pop(name) for name in ("warnings", "faults")}
    attributes["nuisance"] = fields.pop("treatment")
    texts = {name: fields.pop(name) for name in ("deck", "written_deck")}
    decks = {name: Hdf5Dataset(text) for name, text in texts.items() if text is not None}
    root = _group(fields, _units(result))
    return hdf5.encode(Hdf5Group({**attributes, **root.attributes}, decks | dict(root.members)))


def load(path: Path) -> Result:
    """Read a result. Raises InputError for any other file, and for a damaged one."""
    from bmcfit.results import consistency

    position = Position(str(path))
    with hdf5.opened(path) as file:
        _check_format(file, position)
        root = file.tree()
    if root.attributes["format_version"] == 1:
        root = _with_axes(root)
    attributes = dict(root.attributes)
    attributes["treatment"] = attributes.pop("nuisance", None)
    try:
        result: Result = _record(Result, Hdf5Group(attributes, root.members), "")
        consistency.check_shapes(result)
        if not file.checked:
            consistency.check_values(result)
    except InputError as error:
        raise InputError(f"the file is damaged: {error.cause}", position) from None
    return result


def _with_axes(root: Hdf5Group) -> Hdf5Group:
    """Format 1 has no `axis`, but its few observables can be told by their labels."""
    axes = {"Maxwellian": "kT", "spectrum-averaged": "", "integral": ""}
    experiments = root.members.get("experiments")
    if not isinstance(experiments, Hdf5Group):
        return root
    members = dict(experiments.members)
    for name, group in members.items():
        if isinstance(group, Hdf5Group):
            axis = axes.get(str(group.attributes.get("observable")).partition(" ")[0], "Energy")
            members[name] = group._replace(attributes={**group.attributes, "axis": axis})
    return root._replace(members={**root.members, "experiments": Hdf5Group({}, members)})


def check_destination(path: Path) -> None:
    """Raise InputError unless a result can be written at `path`."""
    replacing.check_replaceable(path, "result")


def save(content: bytes, path: Path) -> None:
    """Write an encoded result, over an earlier result but no other file."""
    replacing.replace(path, "result", content)


def _check_format(file: hdf5.Reader, position: Position) -> None:
    if file.attribute("format") != FORMAT:
        raise InputError("not a bmcfit result, but some other HDF5 file", position)
    version = file.attribute("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the file has format version {version}, and this bmcfit reads versions up to "
            f"{FORMAT_VERSION}: a newer format needs a newer bmcfit",
            position,
        )
    if version > 1 and not file.checked:
        raise InputError(
            "the file has lost its checksum, as when another program rewrites it: use a copy as "
            "bmcfit wrote it, or run the deck again",
            position,
        )


def _group(fields: Mapping[str, Any], units: Any) -> Hdf5Group:
    attributes: dict[str, Any] = {}
    members: dict[str, Hdf5Group | Hdf5Dataset] = {}
    for name, value in fields.items():
        if hasattr(value, "_asdict"):
            members[name] = _group(value._asdict(), units.get(name, {}))
        elif isinstance(value, Mapping):
            if value or name == "inputs":
                members[name] = _group(value, units.get(name, {}))
        elif isinstance(value, np.ndarray | tuple | bytes):
            members[name] = Hdf5Dataset(value, units.get(name))
        elif value is not None:
            attributes[name] = value
    return Hdf5Group(attributes, members)


def _units(result: Result) -> dict[str, Any]:
    """The `units` attributes, in a tree like the file's. A tuple has a unit for each variable."""
    parameters = dict.fromkeys(_IN_OWN_UNITS + _COVARIANCES, result.parameters.units)
    nuisance = (*_IN_OWN_UNITS, "prior_mean", "prior_std", "covariance")
    energies = dict.fromkeys(
        ("energy", "energy_low", "energy_high", "bounds", "integral_bounds"), "eV"
    )
    predictions = (
        energies
        | dict.fromkeys(_IN_OWN_UNITS, "b")
        | dict.fromkeys(("covariance", "scatter_covariance"), "b^2")
    )
    values = ("measured", "uncertainty", "calculated", "scatter")
    variables = result.parameters.units + result.nuisance.units
    return {
        "prior": parameters,
        "posterior": parameters,
        "gls_fit": parameters,
        "nuisance": dict.fromkeys(nuisance, result.nuisance.units),
        "samples": {"parameters": result.parameters.units, "nuisance": result.nuisance.units},
        "experiments": {
            name: energies | dict.fromkeys(values, experiment.unit)
            for name, experiment in result.experiments.items()
        },
        "cross_sections": dict.fromkeys(result.cross_sections, predictions),
        "cross_sections_covariance": "b^2",
        "multigroup": predictions,
        "integral_quantities": predictions,
        "gls_fit_predictions": predictions,
        "defect": energies | {"reference": variables},
        "replicates": {
            "posterior": dict.fromkeys((*_IN_OWN_UNITS, "covariance"), variables),
            "cross_sections": dict.fromkeys(result.cross_sections, predictions),
            "multigroup": predictions,
            "integral_quantities": predictions,
        },
    }


def _record(kind: Any, stored: Any, path: str) -> Any:
    """What the file holds at `path`, as the type `kind` that the record declares for it."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        optional = type(None) in arguments and stored is not None
        return _record(arguments[0], stored, path) if optional else stored
    if origin is Mapping or hasattr(kind, "_fields"):
        if stored is None and origin is Mapping:
            return {}
        if not isinstance(stored, Hdf5Group):
            raise InputError(f"it has no group {path}")
        found = {**stored.attributes, **stored.members}
        hints = dict.fromkeys(found, arguments[1]) if arguments else typing.get_type_hints(kind)
        fields = {
            name: _record(hint, found.get(name), f"{path}/{name}") for name, hint in hints.items()
        }
        return fields if origin is Mapping else kind(**fields)
    value = stored.values if isinstance(stored, Hdf5Dataset) else stored
    if origin in (bool, float) and isinstance(value, int):
        return origin(value)
    if not isinstance(value, origin):
        raise InputError(f"{path} is {'missing' if value is None else 'of the wrong type'}")
    return value
