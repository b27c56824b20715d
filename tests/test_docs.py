"""The manual's examples print what it shows, its links resolve, and its reference is complete."""

import re

import pytest
from support import HERE, outside_data

import fastpca as fp
from docs.page_runner import (
    EXTERNAL_DATA,
    FIGURE_MARKER,
    Example,
    is_same_output,
    parse_examples,
    run_page,
    write_input_files,
)

DOCS = HERE.parent / "docs"
PAGES = [HERE.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    has_documented_data = write_input_files(page, tmp_path)
    outputs, _ = run_page(page, tmp_path)
    for example, output in outputs.items():
        if has_documented_data and example.expected_output is not None:
            assert is_same_output(output, example.expected_output), (
                f"The example at {page.name}:{example.line_number} printed:\n{output}"
            )

    text = page.read_text(encoding="utf-8")
    markers = list(FIGURE_MARKER.finditer(text))
    assert len(markers) == text.count("<!-- figure"), "A figure marker is malformed."
    for marker in markers:
        assert (tmp_path / marker["file_name"]).exists()
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()


def test_el_nino_study_supports_its_conclusions(tmp_path):
    page = DOCS / "el-nino.md"
    outside_data(EXTERNAL_DATA[page.name][1])
    assert write_input_files(page, tmp_path)
    _, variables = run_page(page, tmp_path)
    percentages = 100 * variables["eof"].explained_variance_ratio_[:3]
    assert percentages.round(1).tolist() == [39.7, 9.4, 8.4]
    assert variables["correlation"].round(2) == 0.95
    assert variables["errors"].mixing[:3].values == pytest.approx([0, 0.5, 0.5], abs=0.1)
    january, *reconstructions = variables["maps"].values()
    errors = [float((reconstruction - january).std()) for reconstruction in reconstructions]
    assert january.std() > errors[0] > errors[1] > errors[2]


def test_api_reference_lists_each_public_name_once():
    listed_names = re.findall(r"^   ([\w.]+)$", (DOCS / "api.md").read_text(encoding="utf-8"), re.M)
    expected_names = [name for name in fp.__all__ if name != "plot"]
    expected_names += [f"plot.{name}" for name in fp.plot.__all__]
    assert sorted(listed_names) == sorted(expected_names)


def test_text_block_directly_after_code_is_its_expected_output(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 1\n```\n\nProse.\n\n```text\nnot output\n```\n"
        "```sh\npip install .\n```\n"
        "```python\nprint(x)\n```\n\n```text\n1\n```\n"
    )
    expected = [Example("python", "x = 1\n", 2, None), Example("python", "print(x)\n", 14, "1\n")]
    assert parse_examples(page) == expected


def test_failing_command_raises(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nfastpca pca absent.csv\n```\n\n```text\n```\n")
    with pytest.raises(RuntimeError, match=r"page\.md:2: exit status"):
        run_page(page, tmp_path)


@pytest.mark.parametrize(
    ("actual", "expected", "is_same"),
    [
        ("1   120.804", "1 120.805", True),
        ("-0.00", " 0.00", True),
        ("fitted in 0.10 s", "fitted in 2.31 s", True),
        (
            "3 passes in float32, largest residual 1e-05",
            "4 passes in float64, largest residual 0",
            True,
        ),
        ("0.52", "0.53", False),
        ("0.52", "-0.52", False),
        ("150 samples", "151 samples", False),
        ("0.52 0.27", "0.52", False),
        ("", "PC1", False),
    ],
)
def test_output_comparison_ignores_only_machine_dependent_details(actual, expected, is_same):
    assert is_same_output(actual, expected) == is_same
