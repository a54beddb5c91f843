"""Reading the JSON records that ldrdeploy writes."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ldrdeploy.core.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


def read_record(path: Path, kind: type[Record], format_field: str, what: str) -> Record:
    """`what` names a file of this kind, as in "the manifest of a release"."""
    try:
        stored = json.loads(path.read_bytes())
        ours = isinstance(stored, dict) and stored.get("tool") == "ldrdeploy"
        if not ours or format_field not in stored:
            raise InputError(f"{path} is not {what}.")
        # Each format has only added fields to the one before, so one class reads them all.
        found, newest = stored[format_field], kind.model_fields[format_field].default
        if found not in range(1, newest + 1):
            raise InputError(
                f"{path} has format {found!r}, and this ldrdeploy reads formats up to {newest}."
            )
        return kind.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {where}: {first['msg']}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
