"""The base of every group of settings: strict about meaning, lenient about spelling."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from pixelq.errors import PixelqError, unknown


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_default=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_type_it(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float):
            raise ValueError("should be a number")
        if isinstance(value, str) and annotation is not str:
            value = value.strip().lower()
            if annotation is int and "e" in value:
                return float(value)
        return value

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Section):
                yield from (f"{name}.{key}" for key in field.default.dotted_keys())
            else:
                yield name

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate, and report the first fault on one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # Of a union's members, the one whose tag matched has the fault worth showing.
            faults = error.errors()
            faults.sort(key=lambda f: f["type"] == "missing")  # it may only be misspelt
            tagged_out = {f["loc"][:-1] for f in faults if f["loc"][2:][-1:] == ("kind",)}
            fault = next((f for f in faults if f["loc"][:4] not in tagged_out), faults[0])
        key, given = ".".join(map(str, fault["loc"][:2])), fault["input"]
        if fault["type"] == "extra_forbidden":
            if isinstance(given, dict) and given:
                key = f"{key}.{next(iter(given))}"
            same_name = [
                known for known in cls.dotted_keys() if known.rpartition(".")[2] == fault["loc"][-1]
            ]
            raise unknown("setting", key, same_name or cls.dotted_keys())
        if fault["type"] == "missing":
            raise PixelqError(f"{key} is missing")
        if fault["type"] == "literal_error":
            choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            raise PixelqError(f"{unknown(key, str(given), choices)} (of {', '.join(choices)})")
        reason = (
            fault["msg"]
            .removeprefix("Value error, ")
            .removeprefix("Input ")
            .replace("valid tuple", "list, in [brackets]")
        )
        if fault["type"] == "model_type":
            reason = f"is a group of settings: write {key}.NAME"
        if isinstance(given, dict) and fault["type"] == "value_error":
            raise PixelqError(reason)
        raise PixelqError(f"{key} = {given!r:.80}: {reason}")
