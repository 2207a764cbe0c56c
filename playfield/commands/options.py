"""Command-line options, generated from the settings classes."""

import argparse
import collections
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from playfield.agents import AGENTS, agent_class
from playfield.errors import UsageError, unknown
from playfield.settings import Settings
from playfield.training.settings import GROUPS, groups


class Parser(argparse.ArgumentParser):
    """Raises `UsageError`, and offers the nearest spelling of an unknown option."""

    def __init__(self, verb: str, description: str, **more: Any) -> None:
        super().__init__(
            f"playfield {verb}",
            description=description,
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.HelpFormatter(prog, max_help_position=34),
            **more,
        )

    def elsewhere(self) -> dict[str, str]:
        """The agents that take each of `train`'s options."""
        owners = collections.defaultdict(list)
        for name in AGENTS if self.get_default("agent") else []:
            for schema in groups(agent_class(name)).values():
                for key in schema.model_fields:
                    owners[schema.option(key)].append(name)
        return {option: ", ".join(names) for option, names in owners.items()}

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def read(self, words: Sequence[str]) -> dict[str, Any]:
        """The options that were given, as Python's arguments. Underscores will do for hyphens."""
        spelled = []
        for word in words:
            name, equals, value = word.partition("=")
            if name.startswith("--"):
                name = name.replace("_", "-")
                if name not in self._option_string_actions:
                    advice = f"See `{self.prog} --help`."
                    if owners := self.elsewhere().get(name):
                        raise UsageError(f"{name} is only for {owners}. {advice}")
                    raise unknown("option", name, self._option_string_actions, advice)
            spelled.append(name + equals + value)
        given: dict[str, Any] = {}
        for name, value in vars(self.parse_args(spelled)).items():
            group, _, key = name.rpartition(".")
            (given.setdefault(GROUPS.get(group, group), {}) if group else given)[key] = value
        return given

    def add_settings(
        self, schemas: Mapping[str, type[Settings]], preset: Mapping[tuple[str, str], Any] = {}
    ) -> None:
        """Values stay text here, for the settings to convert and check."""
        for group, schema in schemas.items():
            section = self.add_argument_group(group or "run", schema.__doc__)
            for key, field in schema.model_fields.items():
                is_switch = bool in (field.annotation, *get_args(field.annotation))
                switch: dict[str, Any] = {"nargs": "?", "const": "true"} if is_switch else {}
                value = preset.get((group, key), field.default)
                default = "" if value in (None, {}, []) else f" [{str(value).lower()}]"
                section.add_argument(
                    schema.option(key),
                    dest=f"{group}.{key}",
                    default=argparse.SUPPRESS,
                    metavar="true|false" if is_switch else _choices(field) or "X",
                    help=_description(schema, key) + default,
                    **switch,
                )


def _choices(field: FieldInfo) -> str:
    kinds = (field.annotation, *get_args(field.annotation))
    return "|".join(
        name for kind in kinds if get_origin(kind) is Literal for name in get_args(kind)
    )


def _description(schema: type[Settings], key: str) -> str:
    """A field that only changes a default keeps the description of the one it overrides."""
    fields = (vars(base).get("__pydantic_fields__", {}).get(key) for base in schema.__mro__)
    found = next((field.description for field in fields if field and field.description), "")
    return found.replace("%", "%%")
