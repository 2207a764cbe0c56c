"""The base of every group of settings. Options, files and Python are all checked here."""

import contextlib
from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, Field

from playfield.errors import UsageError


def _allow_exponent(value: Any) -> Any:
    """Lets a whole number be typed as 1e6."""
    if isinstance(value, str) and "e" in value.lower():
        with contextlib.suppress(ValueError):
            return float(value)
    return value


Whole = Annotated[int, Field(ge=0), BeforeValidator(_allow_exponent)]
# Counts are int32 on the device.
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_allow_exponent)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]


class Settings(pydantic.BaseModel):
    """Frozen, checked values. The string under a field is its line in `--help`."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: dict[str, Any], group: str = "") -> Self:
        """Builds the settings, or says which values are impossible and why."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problems = [
                f"{option_name(group, str(problem['loc'][0]))} cannot be {problem['input']!r}: "
                + problem["msg"].replace("Input should", "it should")
                for problem in error.errors()
            ]
            raise UsageError("\n".join(problems)) from None


def option_name(group: str, key: str) -> str:
    """("env", "num_envs") is typed as --env.num-envs."""
    return "--" + (f"{group}.{key}" if group else key).replace("_", "-")
