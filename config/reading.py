"""Reading of a user's entire file, with a size limit."""

from pathlib import Path

from .errors import InputError


def build_read_error(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the file's name.")


def read_bytes(path: Path, max_bytes: int, description: str) -> bytes:
    """`description` names the file type in the error message, such as "an orbit file"."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise build_read_error(path, error) from None
    if len(data) > max_bytes:
        raise InputError(
            f"{path} is over {max_bytes >> 20} MiB, too large for {description}. Check the file's name."
        )
    return data


def read_text(path: Path, max_bytes: int, description: str) -> str:
    try:
        return read_bytes(path, max_bytes, description).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_token(path: Path) -> str:
    """Return the secret that is the file's only line, without surrounding white space."""
    lines = read_text(path, 1 << 20, "a token").strip().splitlines()
    if len(lines) != 1:
        raise InputError(f"{path} has {len(lines)} lines. Write the secret alone in it, on one line.")
    return lines[0]
