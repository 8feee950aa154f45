"""What every estimator returns."""

from dataclasses import dataclass

from ncg_sdk.arrays import Floats


@dataclass(frozen=True)
class Effects:
    """`values` and their standard `errors` are `[edges]`. `method` says in a sentence how they were got."""

    values: Floats
    errors: Floats | None
    method: str
