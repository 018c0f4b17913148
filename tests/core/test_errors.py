import numpy as np
import pytest

from slicewise import InputError
from slicewise._core.errors import check_choice, check_count, check_number
from slicewise._core.extras import require


def test_an_input_error_is_a_value_error():
    assert issubclass(InputError, ValueError)


def test_numpy_scalars_and_any_letter_case_are_taken():
    assert check_number("tol", np.float32(0), above=0, inclusive=True) == 0
    assert check_count("count", np.uint8(7), most=7) == 7
    assert check_choice("rule", "Sobol", ["iid", "sobol"]) == "sobol"


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, True, "1", None, 1j])
def test_bad_numbers(value):
    with pytest.raises(InputError, match="scale must be a finite number greater than 0, not"):
        check_number("scale", value, above=0)


@pytest.mark.parametrize("value", [0, 2.0, True, "3", None])
def test_bad_counts(value):
    with pytest.raises(InputError, match="count must be a whole number of at least 1, not"):
        check_count("count", value)


@pytest.mark.parametrize("value", ["sobel", None, ["iid"]])
def test_bad_choices_list_the_right_ones(value):
    with pytest.raises(InputError, match="rule must be one of 'iid', 'sobol', not"):
        check_choice("rule", value, ["iid", "sobol"])


def test_a_missing_optional_package_names_its_extra():
    assert require("numpy", "plot") is np
    with pytest.raises(ModuleNotFoundError, match=r"needs no_such_package.*\[plot\]"):
        require("no_such_package.part", "plot")
