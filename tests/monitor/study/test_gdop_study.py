import json


def test_gdop_study_has_all_rows_and_navwatch_residual_is_within_limit(navwatch, tmp_path):
    rows = json.loads(navwatch("study", "gdop", "--sites", 2, "--json", "--plots", "out").stdout)["rows"]
    for method in "mpfnn_literal", "bpnn":
        assert [row["neurons"] for row in rows if row["method"] == method] == [5, 10, 20, 25, 30]
    max_residuals = {row["method"]: row["worst_test_max_abs"] for row in rows}
    assert max_residuals["matrix_inversion"] < 1e-9 < max_residuals["navwatch"] < 0.005
    assert max_residuals["bpnn_tuned"] < 0.04 < max_residuals["mpfnn_literal"]
    assert [path.read_bytes()[1:4] for path in (tmp_path / "out").iterdir()] == [b"PNG"] * 3


def test_rejects_excessive_site_count(navwatch):
    assert "at most" in navwatch("study", "gdop", "--sites", 10**6, status=2).stderr
