import gzip

import pytest

from navwatch.config.errors import InputError
from navwatch.models.modelfile import pack_model
from navwatch.monitor.store.files import build_model_signature, check_output_path


@pytest.mark.parametrize(
    ("name", "content", "is_replaceable"),
    [
        ("empty", b"", True),
        ("earlier", pack_model("drift", {}), True),
        ("format-1.gz", gzip.compress(pack_model("drift", {}, version=1)), True),
        ("other-kind", pack_model("screen", {}), False),
        ("voyage.nmea", b"$GPGLL,4830.0,N,00315.0,W,120000,A\r\n", False),
        ("cut.gz", b"\x1f\x8b", False),
    ],
)
def test_only_earlier_output_of_same_kind_is_replaceable_without_force(
    tmp_path, name, content, is_replaceable
):
    (path := tmp_path / name).write_bytes(content)
    check_output_path(path, build_model_signature("drift"), force=True)
    if is_replaceable:
        check_output_path(path, build_model_signature("drift"))
    else:
        with pytest.raises(InputError, match="--force"):
            check_output_path(path, build_model_signature("drift"))


def test_rejects_symlink_to_input_even_with_force(tmp_path):
    (tmp_path / "model").write_bytes(pack_model("drift", {}))
    (tmp_path / "alias").symlink_to("model")
    with pytest.raises(InputError, match="is an input"):
        check_output_path(
            tmp_path / "alias", build_model_signature("drift"), None, tmp_path / "model", force=True
        )
