"""What a clone or a download leaves where it did not get the file."""


def placeholder(head: bytes) -> str | None:
    """What a file is that stands where data should be, as the rest of a sentence."""
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the data; run `git lfs pull` in its repository"
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "is a web page, not the data; download the raw file"
    return None
