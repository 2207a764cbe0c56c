"""The base of every group of settings. Options, files and Python are all checked here."""

import contextlib
import json
from collections.abc import Container, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import pydantic
from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer

from playfield.errors import UsageError, unknown

_PLAIN: pydantic.TypeAdapter[JsonValue] = pydantic.TypeAdapter(JsonValue)


def _allow_exponent(value: Any) -> Any:
    """Lets a whole number be typed as 1e6."""
    if isinstance(value, str) and "e" in value.lower():
        with contextlib.suppress(ValueError):
            return float(value)
    return value


def _from_json(value: Any) -> Any:
    if isinstance(value, str):
        return json.loads(value)
    for key, argument in value.items() if isinstance(value, dict) else []:
        try:
            _PLAIN.validate_python(argument)
        except pydantic.ValidationError:
            raise ValueError(
                f"{key!r} is not plain JSON data, so the run could not record it. Fix it in a "
                "factory, such as functools.partial(MyEnv, ...)"
            ) from None
    return value


# TOML has no null, so a run records data as the JSON that is typed.
AS_JSON = PlainSerializer(lambda data: json.dumps(data))
Kwargs = Annotated[dict[str, JsonValue], BeforeValidator(_from_json), AS_JSON]
ALLOW_EXPONENT = BeforeValidator(_allow_exponent)
Whole = Annotated[int, Field(ge=0), ALLOW_EXPONENT]
# Counts are int32 on the device.
Count = Annotated[int, Field(ge=1, le=10**9), ALLOW_EXPONENT]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]


class Settings(pydantic.BaseModel):
    """Frozen, checked values. The string under a field is its line in `--help`."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    group: ClassVar[str] = ""  # the prefix of the options, and the table in a file

    def __init__(self, /, **values: Any) -> None:
        """Says which values are impossible, and why."""
        for key in values.keys() - type(self).model_fields.keys():
            raise unknown("setting", key, type(self).model_fields)
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            problems = [
                f"{self.option(str(problem['loc'][0]))} cannot be {problem['input']!r}: "
                + problem["msg"].replace("Input should", "it should").removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise UsageError("\n".join(problems)) from None

    def idle(self) -> dict[str, str]:
        """The fields that other settings leave without effect, and what each would need."""
        return {}

    def without(self, idle: Mapping[str, str], typed: Container[tuple[str, str]]) -> Self:
        """Refuses idle fields that the user typed. A preset's go with the part that is off."""
        for key, needed in idle.items():
            if (self.group, key) in typed:
                self.refuse([key], f"needs {needed}")
        return self.model_copy(update={key: type(self).model_fields[key].default for key in idle})

    def refuse(self, keys: Iterable[str], reason: str) -> None:
        """Raises if any of these fields is in use."""
        for key in keys:
            if getattr(self, key) not in (type(self).model_fields[key].default, 0):
                raise UsageError(f"{self.option(key)} {reason}.")

    @classmethod
    def option(cls, key: str) -> str:
        """How a field is typed: --env.num-envs."""
        return "--" + (f"{cls.group}.{key}" if cls.group else key).replace("_", "-")


def given(argument: str, settings: Settings | Mapping[str, Any] | None) -> dict[str, Any]:
    """The fields that a Python argument sets."""
    if isinstance(settings, Settings):
        return settings.model_dump(exclude_unset=True)
    if settings is None or isinstance(settings, Mapping):
        return dict(settings or {})
    raise UsageError(f"{argument} must be a dictionary or a settings object, not {settings!r}.")
