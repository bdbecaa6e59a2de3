"""Assigning tasks to the train or the test split."""

from typing import Literal

from aw_bridge.util.errors import InputError
from aw_bridge.util.values import derive_seed


def split_of(subject: str, test_share: float) -> Literal["train", "test"]:
    """Choose a task's split from its subject alone, so that adding tasks never moves an existing one."""
    return "test" if derive_seed("split", subject) < test_share * 2**31 else "train"


def check_share(test_share: float) -> None:
    if not 0 <= test_share <= 1:
        raise InputError(f"--test-share is a share from 0 to 1, such as 0.2, and not {test_share}.")
