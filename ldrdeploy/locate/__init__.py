"""Finding documents in frames, with a model or a release."""

from ldrdeploy.core.document import Document
from ldrdeploy.locate.locator import Locator, load

__all__ = ["Document", "Locator", "load"]
