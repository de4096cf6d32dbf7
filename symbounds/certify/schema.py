"""The base class of every part of a certificate."""

from pydantic import BaseModel, ConfigDict


class StrictModel(BaseModel):
    """Rejects type coercions, and unknown keys, which could hold an unchecked claim."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)
