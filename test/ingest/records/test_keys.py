"""A key matches however its file types it."""

import pytest

from detext.ingest.records.cells import canonical_key


@pytest.mark.parametrize("text", ["13", "13.0", "13.00", " 13", "13.0\t"])
def test_a_whole_number_has_one_form(text):
    assert canonical_key(text) == "13"


@pytest.mark.parametrize("text", ["007", "1.10", "007.0", "1.0.0", "v1.0", "1e3", "130", "13.", "١٣.0", ""])
def test_other_keys_stay_as_written(text):
    assert canonical_key(text) == text
