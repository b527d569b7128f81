"""Finds a model's files: on this machine, or on the Hugging Face Hub."""

from pathlib import Path, PurePosixPath, PureWindowsPath

from opverify.errors import InvalidCase, quote

_HUB_PREFIX = "hf:"
_HUB_CACHE_FILES = "blobs"
"""The folder of a repository's cache to which all its links lead."""
_LONGEST_MESSAGE = 400


class Source:
    """`text` is a path, or hf:OWNER/REPOSITORY[@REVISION]/FILE."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._is_on_hub = text.startswith(_HUB_PREFIX) and not Path(text).exists()
        self.file = self._download(PurePosixPath(text).name) if self._is_on_hub else Path(text)
        self.files = [self.file]
        """Those of the model that have been found so far."""

    def data_file(self, location: str) -> Path:
        """Where the external data at `location` is. A model may name no file outside its own folder."""
        written = PureWindowsPath(location)
        if not location or written.anchor or ".." in written.parts or "\0" in location:
            raise InvalidCase(self.file.name, f"its external data must be in its own folder, not at {quote(location)}")
        if self._is_on_hub:
            self._download(location)
        target, real_folder = (self.file.parent / location).resolve(), self.file.resolve().parent
        is_cached_beside_it = real_folder.name == _HUB_CACHE_FILES and target.parent == real_folder
        if not (target.is_relative_to(self.file.parent.resolve()) or is_cached_beside_it):
            raise InvalidCase(self.file.name, f"its external data {quote(location)} is a link that leaves its folder")
        if not target.is_file():
            raise InvalidCase(self.file.name, f"its external data {quote(location)} is missing")
        self.files.append(target)
        return target

    def _download(self, name: str) -> Path:
        """The file `name` of the model's folder."""
        # Imported here, because it takes longer than checking a small model.
        from huggingface_hub import hf_hub_download

        parts = self._text.removeprefix(_HUB_PREFIX).split("/")
        if len(parts) < 3 or not all(parts):
            raise InvalidCase(self._text, "write hf:OWNER/REPOSITORY/FILE, as in hf:Xenova/bert-base/onnx/model.onnx")
        owner, repository, *folders, _ = parts
        repository, _, revision = repository.partition("@")
        try:
            return Path(hf_hub_download(f"{owner}/{repository}", "/".join([*folders, name]), revision=revision or None))
        except Exception as problem:
            reason = " ".join(str(problem).split())[:_LONGEST_MESSAGE]
            raise InvalidCase(self._text, f"{quote(name)} could not be downloaded: {reason}") from None
