import json


def test_drift_study_outputs_table_curves_and_plots(navwatch, tmp_path):
    study = json.loads(
        navwatch("study", "drift", "--json", "--units", 40, "--rate", 0.25, "--plots", "p").stdout
    )
    rows = {row["method"]: row for row in study["rows"]}
    assert list(rows) == ["LSSVM", "P-LSSVM", "PP-LSSVM", "navwatch", "direct"]
    assert [rows[method]["support_vectors"] for method in ("LSSVM", "PP-LSSVM", "direct")] == [192, 77, None]
    assert rows["navwatch"]["rmse_m"] < 0.8 < rows["LSSVM"]["rmse_m"]
    assert rows["direct"]["unseen_rmse_m"] < 0.8 < rows["navwatch"]["unseen_rmse_m"]
    assert {point["criterion"] for point in study["pruning_curve"]} == {"kuh", "de_kruif", "suykens"}
    assert 26 in [point["components"] for point in study["pca_curve"]]
    assert sorted(path.name for path in (tmp_path / "p").iterdir()) == ["drift-pca.png", "drift-pruning.png"]
