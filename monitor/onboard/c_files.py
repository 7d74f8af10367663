"""The files for a firmware project: the runtime's sources, and a model as a C array."""

from navwatch.firmware_sim.build import LIBRARY_DIRECTORY, RUNTIME_DIRECTORY
from navwatch.models import modelfile

_BYTES_PER_LINE = 20


def read_library_files() -> dict[str, bytes]:
    """Return the library's files by relative path, with its examples and each build system's files."""
    paths = sorted(path for path in LIBRARY_DIRECTORY.rglob("*") if path.is_file())
    return {path.relative_to(LIBRARY_DIRECTORY).as_posix(): path.read_bytes() for path in paths}


def generate_c_sources(data: bytes, example: bool = False) -> dict[str, bytes]:
    """Return the runtime's sources, and the model `data` as an aligned C array, by file name."""
    kind, fields = modelfile.unpack_model(data)
    name = f"navwatch_{kind}_model"
    chunks = (data[offset : offset + _BYTES_PER_LINE] for offset in range(0, len(data), _BYTES_PER_LINE))
    lines = [
        f"/* A {kind} model from `navwatch export`, checksum {modelfile.read_checksum(data):08x}.",
        f" * Include it in one source file, and give nw_open_{kind} {name}.bytes and its size. */",
        f"static const union {{ unsigned char bytes[{len(data)}]; float alignment; }} {name} = {{{{",
        *("    " + "".join(f"{byte:#04x}," for byte in chunk) for chunk in chunks),
        "}};\n",
        *(_define_constant_coast_model(data, fields) if kind == "coast" else ()),
    ]
    files = {path.name: path.read_bytes() for path in sorted(RUNTIME_DIRECTORY.glob("*.[ch]"))}
    if example:
        files["navwatch_example.c"] = (LIBRARY_DIRECTORY / "examples" / f"{kind}.c").read_bytes()
    return files | {f"{name}.h": "\n".join(lines).encode()}


def _define_constant_coast_model(data: bytes, fields: modelfile.Fields) -> list[str]:
    pca, lssvm = fields.get_section("pca"), fields.get_section("lssvm")
    arrays = pca["mean"], pca["projection"], lssvm["vectors"], lssvm["weights"], fields["learned"]
    offsets = [_find_aligned_offset(data, array.tobytes()) for array in (*arrays, fields["thresholds"])]
    return [
        "/* Initialises a constant nw_model, in place of nw_open_coast. */",
        "#define NAVWATCH_COAST_MODEL \\",
        f"    NW_COAST_MODEL_OF_FORMAT_{fields.version}(navwatch_coast_model.bytes, "
        f"{modelfile.read_checksum(data):#010x}u, {', '.join(map(str, offsets))}, {lssvm['scale']:.9e}f)\n",
    ]


def _find_aligned_offset(data: bytes, floats: bytes) -> int:
    return next(offset for offset in range(0, len(data), 4) if data.startswith(floats, offset))
