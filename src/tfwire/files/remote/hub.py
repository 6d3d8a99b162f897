"""Files on the Hugging Face Hub, which allows far fewer listings than downloads."""

from contextlib import suppress

from tfwire.files.remote.location import RemoteLocation
from tfwire.files.remote.stores import Info


class HubLocation(RemoteLocation):
    def _identity(self) -> str:
        return super()._identity().replace("@main/", "/", 1)

    def _forget(self, below: bool) -> None:
        """The client's own call would also forget that the repository exists, and each read needs a cached listing."""
        listings = self.fs.dircache
        for folder in [*listings] if below else [self.parent.path]:
            if not below or f"{folder}/".startswith(f"{self.path}/"):
                listings.pop(folder, None)

    def info(self) -> Info:
        """A checkpoint asks after each tensor whether its file has changed, which must not cost a listing."""
        from huggingface_hub import get_hf_file_metadata

        # Whatever goes wrong here, the listing has the last word.
        with suppress(Exception):
            if self.parent.path in self.fs.dircache and (known := self.fs.info(self.path))["type"] == "file":
                etag = get_hf_file_metadata(self.fs.url(self.path), token=self.fs.token).etag
                if etag == (known["lfs"].sha256 if known["lfs"] else known["blob_id"]):
                    return dict(known)
        return super().info()
