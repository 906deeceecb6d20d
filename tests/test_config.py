from dataclasses import asdict

import pytest

from raysst.config import with_values
from raysst.errors import InputError
from raysst.methods.settings import PLAIN, RstSettings


def test_every_shortcut_can_be_turned_off_by_a_flag():
    settings = with_values(RstSettings(), {key: str(value) for key, value in PLAIN.items()})
    assert PLAIN.items() <= asdict(settings).items()


def test_a_setting_that_needs_a_value_cannot_be_unset():
    with pytest.raises(InputError, match="epochs cannot be none"):
        with_values(RstSettings(), {"epochs": "none"})
