import pytest

import tfwire
from tfwire.names import NameFilter, Renames


def test_a_name_matches_itself_and_as_a_glob():
    assert [name for name in ("a[1]", "a1", "a", "x/y/z", "x/\n") if NameFilter(["a[1]", "x/*"])(name)] == [
        *("a[1]", "a1", "x/y/z", "x/\n")
    ]


def test_renames_carry_what_the_stars_matched():
    rename = Renames({"val_*/*": "*/val/*", "a[0]": r"b\1", "tmp*": "x"})
    assert list(map(rename, ["val_a/b", "a[0]", "tmp7", "other"])) == ["a/val/b", r"b\1", "x", "other"]
    with pytest.raises(tfwire.TfwireError, match="as many as the old"):
        Renames({"a": "*"})
