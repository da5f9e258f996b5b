from hypothesis import example, given
from hypothesis import strategies as st

from detext.args.column_roles import TAGS
from detext.data.table import strings_of
from detext.features.ids import CommonCategories

CATEGORIES = st.sampled_from(["S", "M", "7", "XL", "é", "red", "reds"])


@given(
    st.lists(st.lists(CATEGORIES, max_size=3), min_size=1, max_size=5),
    st.lists(CATEGORIES, min_size=1, unique=True),
    st.sampled_from([None, TAGS]),
)
@example([["S"], ["red"]], ["S", "red"], None)  # As long as the mark that ends a cell.
def test_the_common_categories_of_each_cell_are_marked(cells, common, kind):
    column = strings_of([(";" if kind else " ").join(cell).encode() for cell in cells])
    expected = [[one in cell for one in common] for cell in cells]
    assert CommonCategories(common, kind)(column).tolist() == expected
