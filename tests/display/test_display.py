import csv
import io
import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas
import pytest
import yaml

import bffresults as bff
from bffresults.display.numbers import rounded
from tests.helpers import column_run, run_of

NAMES = ["a_b 5%", "$x", "<b>&", "σ Ω", "=1+1", '[q|"r,\\', "line\nbreak"]


@pytest.fixture
def odd_run(rng):
    chain = rng.standard_normal((50, 4, len(NAMES)))
    chain[0, 0, 2] = np.nan
    return run_of(chain, names=NAMES)


@pytest.mark.parametrize(
    ("value", "error", "shown", "error_shown"),
    [
        (3e-9, 2e-10, "3.00e-09", "2.0e-10"),
        (1e9, 0.003, "1000000000.0000", "0.0030"),
        (17.5, 0.25, "17.50", "0.25"),
        (-1e-7, 0.1, "0.00", "0.10"),
        (0.5, 0.0996, "0.50", "0.10"),
        (123456.0, 2345.0, "123500", "2300"),
        (1.234e20, 2e18, "1.234e+20", "2.0e+18"),
        (-1e-30, 1e-20, "0.0e-20", "1.0e-20"),
        (99_999_999.0, 1e5, "1.0000e+08", "1.0e+05"),
        (0.1, 0.0, "0.1", "0"),
        (np.nan, np.nan, "nan", "nan"),
    ],
)
def test_digits_follow_the_uncertainty(value, error, shown, error_shown):
    assert (rounded(value, error), rounded(error, error)) == (shown, error_shown)


def test_an_outlier_does_not_wipe_out_the_median(rng):
    results = column_run(np.append(rng.normal(5.25, 0.1, 9999), 1e6))
    assert repr(results.summary()).split()[11] == f"{np.median(results['x']):.3f}"


def test_a_skewed_parameter_keeps_its_median(rng):
    results = column_run(10 ** rng.uniform(-6, 2, 10_000))
    assert float(repr(results.summary()).split()[11]) == pytest.approx(0.01, rel=0.3)


def test_tables_are_plain_dicts(example):
    for table in (example.summary(), example.diagnostics(), example.mcse(), example.correlation()):
        assert {type(value) for row in table.values() for value in row.values()} == {float}
        assert json.loads(json.dumps(table)) == json.loads(table.to_json()) == table
        assert yaml.safe_load(yaml.safe_dump(table)) == yaml.safe_load(yaml.dump(table)) == table
        assert pandas.DataFrame(table).to_dict() == table
        assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert yaml.safe_load(yaml.safe_dump(example.hdi(0.9)))["sigma O"] == [
        list(example.hdi(0.9)["sigma O"][0])
    ]


def test_text_and_markdown():
    table = bff.Table({"a|b": {"x": 1.5, "long": -20.0}, "c": {"x": 0.25, "long": 3.0}})
    assert str(table) == "name     x  long\na|b    1.5   -20\nc     0.25     3"
    assert table.to_markdown().splitlines() == [
        "| name |    x | long |",
        "| :--- | ---: | ---: |",
        r"| a\|b |  1.5 |  -20 |",
        "| c    | 0.25 |    3 |",
    ]


def test_csv_has_every_digit_and_no_formula(odd_run, tmp_path):
    table = odd_run.summary()
    text = table.to_csv(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text(encoding="utf-8") == text
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["name", "mean", "std", "median", "q16", "q84", "mode", "map"]
    assert [row[0] for row in rows] == [name.replace("=", "'=") for name in NAMES]
    np.testing.assert_array_equal(np.array([row[1:] for row in rows], float), table)


def test_json_is_strict(odd_run):
    assert (
        json.loads(odd_run.summary().to_json(), parse_constant=pytest.fail)["<b>&"]["mean"] is None
    )


def test_latex_is_literal(odd_run):
    lines = odd_run.summary().to_latex().splitlines()[4:-2]
    assert [line.split(" & ")[0].strip() for line in lines] == [
        r"a\_b 5\%",
        r"\$x",
        r"\textless{}b\textgreater{}\&",
        r"$\sigma$ $\Omega$",
        "=1+1",
        r"{}[q\textbar{}\texttt{\char34}r,\textbackslash{}",
        r"line\textbackslash{}nbreak",
    ]
    assert r"$-3\times10^{-9}$" in bff.Table({"a": {"b": -3e-9}}).to_latex()


def test_html_is_literal(odd_run):
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(odd_run._repr_html_())
    assert set(NAMES) <= set(texts)
    assert tags.count("b") == 1  # the verdict's headline
    assert any("occur in '<b>&'" in text for text in texts)
