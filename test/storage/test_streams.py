"""Bytes become the letters that were saved."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detext import DetextError, storage

WESTERN = [
    "Café crème",
    "Müller",
    "niño",
    "£5",
    "5 €",
    "it’s",
    "naïve",
    "œuvre",
    "µm",
    "„Fuß“ ä",
    "Niccolò",
    "½",
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("streams") / "a"

    def read_back(content, encoding=""):
        path.write_bytes(content)
        with storage.open_text(str(path), encoding, newline="") as text:
            return text.read()

    return read_back


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("lines_before", [0, 5000])
def test_western_text(read, logged, encoding, lines_before):
    for word in WESTERN:
        text = "query,text,label\n" + "hat,red hat,0\n" * lines_before + f"shoe,{word},1\n"
        assert read(text.encode(encoding)) == text
    assert len(logged) == len(WESTERN) * (encoding == "cp1252")


DECLARATIONS = [
    "",
    '<meta charset="windows-1251">',
    '<?xml version="1.0" encoding="utf-16"?>',
    "# coding: cp932\n",
]


@given(
    st.sampled_from(DECLARATIONS),
    st.sampled_from([0, 1, *range((16 << 10) - 3, (16 << 10) + 1), 100_000]),
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
)
def test_valid_utf8_is_never_misread(read, declaration, length, end):
    text = declaration.ljust(length, "a") + end
    assert read(text.encode()) == text


def test_a_byte_order_mark_overrules_the_given_encoding(read, logged):
    for encoding in ("cp1250", "utf-8-sig", "utf-16"):
        assert read("żółć".encode(encoding), "cp1250") == "żółć"
    assert not logged


def test_a_stray_byte_is_left_for_the_reader_to_name(read):
    assert read("é".encode() + b" \xe9", "utf-8") == "é \udce9"
    with pytest.raises(DetextError, match="is not valid utf-16"):
        read("hat".encode("utf-16") + b"a")
